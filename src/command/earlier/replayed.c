#include "earlier/replayed.h"

#include "judge/replay/host_memory.h"
#include "judge/replay/stacks.h"

// Less the most that tensors have taken, since freed ones need not go back to the kernel.
void earlier_add_host_sample(process *one, const checkpoint_record *told) {
    int64_t tracked = 0;
    int64_t work = 0;
    ARRAY_EACH (total, one->gauges) {
        work += gauge_latest(total).clocks[ON_WORK];
        tracked += total - one->gauges.items < MEMORY_DEVICE ? gauge_latest(total).taken : 0;
    }
    one->host.most_tracked = larger(one->host.most_tracked, tracked);
    if (told->anonymous > 0)
        host_memory_take(one, RECORD(host, .time_us = told->time_us,
                                     .bytes = told->anonymous - one->host.most_tracked,
                                     .resident = told->anonymous, .work = work, .room = ABSENT));
}

profile earlier_peak(const process *one, const gauge *total) {
    profile held = {.site = NO_INDEX, .told.bytes = total->latest_peak};
    ARRAY_EACH (point, total->checkpoints)
        if (point->peak > held.told.bytes)
            held.told = (peak_record){.bytes = point->peak, .time_us = point->time_us};
    bool is_cpu = total == one->gauges.items;
    ARRAY_EACH (past, one->runs) {
        int64_t bytes = is_cpu                                   ? past->cpu_peak
                        : one->gauges.count == MEMORY_DEVICE + 1 ? past->device_peak
                                                                 : 0;
        if (bytes > held.told.bytes)
            held.told = (peak_record){.bytes = bytes, .run = past - one->runs.items};
    }
    return held;
}

bool earlier_list_holders(report_failure *entry, const memory_failure *failure, arena *kept) {
    ARRAY_EACH (holder, failure->listed)
        *ARENA_APPEND(kept, entry->holders) =
            (report_holder){holder->held_by, holder->bytes,    holder->remedies,
                            holder->advice,  holder->contains, holder->pins};
    return failure->listed.count;
}

static void add_stack_alias(report_finding *finding, process *one, size_t site) {
    static path_step native[] = {{.text = "native", .kind = STEP_NATIVE}};
    uint64_t fingerprint = stacks_fingerprint(one, site);
    ARRAY_EACH (known, finding->aliases)
        if (known->fingerprint == fingerprint)
            return;
    *ARENA_APPEND(one->kept, finding->aliases) = (report_alias){fingerprint, {native, 1}};
}

void earlier_add_stack_aliases(report_finding *finding, process *one, const holder_record *keeper,
                               slice_list slices) {
    bool had_no_holder = *keeper->inferred_from;
    ARRAY_EACH (alias, keeper->aliases)
        had_no_holder |= strcmp(alias->key, "native") == 0;
    ARRAY_EACH (cut, slices)
        if (had_no_holder && (cut == slices.items || cut[-1].site != cut->site))
            add_stack_alias(finding, one, cut->site);
}

bool earlier_lacks_books(const process *one) {
    ARRAY_EACH (device, one->gauges)
        if (device->books.count)
            return false;
    return true;
}
