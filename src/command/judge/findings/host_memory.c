#include "base/size.h"
#include "judge/findings/sections.h"

// Late imports, allocators' slack, libraries' caches and gpuleak's own tables stay below this.
enum { HOST_TOLERANCE = 128 << 20 };

// By how much it has risen, or zero. What the process had at first is no growth.
static int64_t rise_of(const trend_point *points, size_t count) {
    if (count == 0)
        return 0;
    SCOPED trend_point *added = memory_new(count, sizeof *added);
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
        sweep_add_blind_spot(
            all, false,
            "Host memory that is not tensors kept rising, by %s in process %lld. gpuleak does not "
            "judge it: find its cause with a host profiler, such as memray or heaptrack.",
            size_format(most).text, (long long)pid);
}
