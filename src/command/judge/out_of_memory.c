#include "judge/out_of_memory.h"

#include <stdlib.h>

#include "judge/stacks.h"

static int64_t idle_reserve(const gauge *device) {
    return larger(0, device->reserve - device->pooled);
}

int64_t out_of_memory_outside(const gauge *device, int64_t used) {
    return larger(0, used - device->live - idle_reserve(device));
}

static int64_t live_on(const process *one, const run_history *owner, const gauge *device) {
    int64_t bytes = 0;
    ARRAY_EACH (index, owner->groups) {
        const group *part = &one->groups.items[*index];
        bytes += site_gauge(one, part->site) == device ? part->bytes : 0;
    }
    return larger(0, bytes);
}

void out_of_memory_note(process *one, const out_of_memory_record *told, size_t site) {
    const gauge *device = process_gauge(one, MEMORY_DEVICE, told->device);
    size_t number = (size_t)told->run;
    process_run(one, number)->out_of_memory = true;
    int64_t setup = live_on(one, process_run(one, RUN_SETUP), device);
    int64_t own = number == RUN_SETUP ? 0 : live_on(one, process_run(one, number), device);
    report_failure entry = {
        .device = told->device,
        .requested_bytes = told->requested,
        .capacity_bytes = told->total ? told->total : device->total,
        .this_run_bytes = own,
        .earlier_runs_bytes = larger(0, device->live - setup - own),
        .setup_bytes = setup,
        .reserve_bytes = idle_reserve(device),
        .other_bytes =
            told->total ? out_of_memory_outside(device, told->total - told->free) : ABSENT,
    };
    *ARRAY_APPEND(one->failures) = (memory_failure){entry, number, site, told->time_us, {0}};
}

static report_failure describe(sweep *all, process *one, const memory_failure *failure) {
    report_failure entry = failure->entry;
    if (failure->run != RUN_SETUP && failure->run <= process_run_count(one))
        entry.run = all->runs.items[process_run(one, failure->run)->sweep_index].id;
    else if (one->whole_run != NO_INDEX)
        entry.run = all->runs.items[one->whole_run].id;
    // A process that is a single run, or has none, has no set-up.
    if (process_run_count(one) <= (one->whole_run != NO_INDEX)) {
        entry.this_run_bytes += entry.setup_bytes;
        entry.setup_bytes = 0;
    }
    entry.smi = gauge_smi_number(all, process_gauge(one, MEMORY_DEVICE, entry.device));
    int64_t limit = process_gauge(one, MEMORY_DEVICE, entry.device)->limit;
    entry.limit_bytes = limit > 0 && limit < entry.capacity_bytes ? limit : ABSENT;
    if (failure->site != NO_INDEX)
        entry.allocated_at = stacks_split(all, one, failure->site)->allocated_at;
    LIST_RESERVE(all->kept, entry.holders, failure->holders.count);
    ARRAY_EACH (holder, failure->holders)
        LIST_ADD(entry.holders) =
            (report_holder){holder->held_by, holder->bytes,    holder->remedies,
                            holder->advice,  holder->contains, holder->pins};
    return entry;
}

typedef struct {
    process *owner;
    const memory_failure *failure;
} owned_failure;

static int by_time(const void *a, const void *b) {
    return COMPARE(((const owned_failure *)a)->failure->time_us,
                   ((const owned_failure *)b)->failure->time_us);
}

void out_of_memory_list(sweep *all) {
    ARRAY(owned_failure) failures = {0};
    ARRAY_EACH (one, all->processes)
        ARRAY_EACH (failure, (*one)->failures)
            *ARRAY_APPEND(failures) = (owned_failure){*one, failure};
    ARRAY_SORT(failures, by_time);
    LIST_RESERVE(all->kept, all->report.out_of_memory, failures.count);
    ARRAY_EACH (next, failures)
        LIST_ADD(all->report.out_of_memory) = describe(all, next->owner, next->failure);
    free(failures.items);
}
