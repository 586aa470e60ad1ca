#include "journal/earlier.h"

#include "util/json.h"

void earlier_upgrade_record(record *entry) {
    // Before optimizers' updates were counted, each backward pass was a step.
    if (entry->type == record_type_checkpoint && entry->checkpoint.updates < 0)
        entry->checkpoint.updates = entry->checkpoint.steps;
}

// The first release named only one of an orphan's processes.
static void add_pids(cJSON *process) {
    if (!cJSON_IsObject(process) || cJSON_GetArraySize(json_get(process, "pids")) > 0)
        return;
    double pid = (double)json_integer(process, "pid", 0);
    json_set(process, "pids", cJSON_CreateDoubleArray(&pid, 1));
}

// It had advice only for each holder, the largest first.
static void add_advice(cJSON *failure) {
    const cJSON *largest = cJSON_GetArrayItem(json_get(failure, "holders"), 0);
    if (largest && !json_get(failure, "advice"))
        json_set(failure, "advice", json_new_text(json_text(largest, "advice")));
}

void earlier_upgrade_report(cJSON *report) {
    cJSON *each = NULL;
    cJSON_ArrayForEach (each, json_get(report, "findings"))
        add_pids(json_get(each, "process"));
    cJSON_ArrayForEach (each, json_get(report, "out_of_memory"))
        add_advice(each);
}
