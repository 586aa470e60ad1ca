#include "judge/host_memory.h"

#include <stdlib.h>

#include "base/size.h"

// Late imports, allocators' slack, libraries' caches and gpuleak's own tables stay below this.
enum { HOST_TOLERANCE = 128 << 20 };

static int64_t all_work(const process *one) {
    int64_t work = 0;
    ARRAY_EACH (total, one->gauges)
        if (total->checkpoints.count)
            work += total->checkpoints.items[total->checkpoints.count - 1].work;
    return work;
}

// The most so far, since an allocator need not give back to the kernel what tensors have freed.
static int64_t most_tracked(process *one) {
    int64_t bytes = 0;
    for (memory_kind memory = 0; memory < MEMORY_DEVICE && memory < one->gauges.count; memory++) {
        const gauge *total = process_gauge(one, memory, 0);
        bytes += total->live + larger(0, total->reserve - total->pooled);
    }
    return one->host.most_tracked = larger(one->host.most_tracked, bytes);
}

void host_memory_note(process *one, int64_t anonymous, bool ends_run) {
    if (anonymous <= 0)
        return;
    int64_t rest = anonymous - most_tracked(one);
    if (ends_run)
        *ARRAY_APPEND(one->host.by_run) = (trend_point){(int64_t)one->ended.count, rest};
    else
        *ARRAY_APPEND(one->host.by_work) = (trend_point){all_work(one), rest};
}

// By how much it has risen, or zero. What the process had at first is no growth.
static int64_t rise_of(const trend_point *points, size_t count) {
    if (count == 0)
        return 0;
    trend_point *added = memory_new(count, sizeof *added);
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++)
        least = smaller(least, points[i].bytes);
    for (size_t i = 0; i < count; i++)
        added[i] = (trend_point){points[i].at, points[i].bytes - least};
    trend found = trend_of(added, count, HOST_TOLERANCE);
    size_t first = 0;
    while (first + 1 < count && added[first + 1].at <= found.since)
        first++;
    int64_t rise = larger(added[count - 1].bytes - added[first].bytes, found.growth);
    free(added);
    return found.kind == TREND_RISING ? rise : 0;
}

void host_memory_check(sweep *all) {
    int64_t most = 0;
    int64_t pid = 0;
    ARRAY_EACH (entry, all->processes) {
        const process *one = *entry;
        int64_t rise = rise_of(one->host.by_run.items, one->host.by_run.count);
        rise = rise ? rise : rise_of(one->host.by_work.items, one->host.by_work.count);
        pid = rise > most ? one->header.pid : pid;
        most = larger(most, rise);
    }
    if (most > 0)
        judge_add_blind_spot(all,
                             arena_format(all->kept,
                                          "Host memory that is not tensors kept rising, by %s in "
                                          "process %lld. gpuleak does not judge it: find its cause "
                                          "with a host profiler, such as memray or heaptrack.",
                                          size_format(most).text, (long long)pid),
                             false);
}
