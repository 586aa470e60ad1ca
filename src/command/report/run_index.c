#include "report/run_index.h"

#include <stdlib.h>
#include <string.h>

#include "util/memory.h"

DEFINE_ORDER(by_id, const report_run *, strcmp((*a)->id, (*b)->id))
DEFINE_ORDER(by_text, const char *, strcmp(*a, *b))

run_index run_index_new(const sweep_report *report) {
    size_t count = report->runs.count;
    run_index index = {report, memory_new(count, sizeof(const report_run *)),
                       memory_new(count, sizeof(const char *))};
    for (size_t i = 0; i < count; i++) {
        index.by_id[i] = &report->runs.items[i];
        index.names[i] = report->runs.items[i].name;
    }
    qsort((void *)index.by_id, count, sizeof(const report_run *), by_id);
    qsort((void *)index.names, count, sizeof(const char *), by_text);
    return index;
}

void run_index_free(run_index *index) {
    free((void *)index->by_id);
    free((void *)index->names);
}

const char *run_index_name(const run_index *index, const char *id) {
    const report_run *wanted = &(report_run){.id = id};
    const report_run **found = bsearch(&wanted, index->by_id, index->report->runs.count,
                                       sizeof(const report_run *), by_id);
    return found && *(*found)->name ? (*found)->name : id;
}

bool run_index_is_shared(const run_index *index, const char *name) {
    size_t count = index->report->runs.count;
    const char **found = bsearch(&name, index->names, count, sizeof name, by_text);
    return found && ((found > index->names && strcmp(found[-1], name) == 0) ||
                     (found + 1 < index->names + count && strcmp(found[1], name) == 0));
}
