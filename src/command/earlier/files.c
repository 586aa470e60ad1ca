#include "earlier/files.h"

#include "base/secrets.h"
#include "util/json.h"
#include "util/memory.h"

void earlier_upgrade_record(record *entry) {
    // Before optimizers' updates were counted, each backward pass was a step.
    if (entry->type == record_type_checkpoint && entry->checkpoint.updates < 0)
        entry->checkpoint.updates = entry->checkpoint.steps;
    // Before the source was read, a result was a library's variable, or was called a KV cache.
    if (entry->type == record_type_holder && (entry->holder.in_call || entry->holder.kv_cache))
        entry->holder.reads = "all";
}

// The first release named only one of an orphan's processes.
static void add_pids(cJSON *process) {
    if (!cJSON_IsObject(process) || cJSON_GetArraySize(json_get(process, "pids")) > 0)
        return;
    double pid = (double)json_integer(process, "pid", 0);
    json_set(process, "pids", cJSON_CreateDoubleArray(&pid, 1));
}

// It did not hide secrets in a path, which is shown if the finding has gone since.
static void hide_secrets(const cJSON *path) {
    const cJSON *step = NULL;
    cJSON_ArrayForEach (step, path)
        if (cJSON_IsString(step))
            secrets_hide_in_quotes(step->valuestring);
}

// It had advice only for each holder, the largest first.
static void add_advice(cJSON *failure) {
    const cJSON *largest = cJSON_GetArrayItem(json_get(failure, "holders"), 0);
    if (largest && !json_get(failure, "advice"))
        json_set(failure, "advice", json_new_text(json_text(largest, "advice")));
}

void earlier_upgrade_report(cJSON *report) {
    cJSON *each = NULL;
    cJSON_ArrayForEach (each, json_get(report, "findings")) {
        add_pids(json_get(each, "process"));
        hide_secrets(json_get(each, "held_by"));
    }
    cJSON_ArrayForEach (each, json_get(report, "out_of_memory"))
        add_advice(each);
}
