#include "judge/replay/levels.h"

static void mark_changed(process *one, size_t site) {
    if (!one->sites.items[site].has_changed)
        *ARENA_APPEND(one->kept, site_gauge(one, site)->changed) = site;
    one->sites.items[site].has_changed = true;
}

void levels_change(process *one, size_t site, int64_t count, int64_t bytes) {
    alloc_site *place = &one->sites.items[site];
    gauge *total = site_gauge(one, site);
    *(role_is(place->role, POOL_BACKING) ? &total->reserve : &total->live) += bytes;
    total->pile += place->may_pile_up ? bytes : 0;
    if (role_is(place->role, POOL_BACKING))
        return;
    total->in_use[place->part] += bytes;
    total->pooled += role_is(place->role, FROM_DRIVER) ? 0 : bytes;
    place->now.count += count;
    place->now.bytes += bytes;
    mark_changed(one, site);
}

// The allocation that ends a window is left out of it. It may be about to replace another, as when
// a buffer is regrown, and both would count.
static void add_levels(process *one, gauge *total, const checkpoint_record *told) {
    size_t newest = process_site_index(one, told->site);
    if (newest != NO_INDEX &&
        (site_gauge(one, newest) != total || one->sites.items[newest].now.bytes < told->size))
        newest = NO_INDEX;
    if (newest != NO_INDEX)
        mark_changed(one, newest);
    ARRAY_EACH (site, total->changed) {
        alloc_site *place = &one->sites.items[*site];
        *ARENA_APPEND(one->kept, place->levels) = (site_level){
            total->checkpoints.count, place->now.bytes - (*site == newest ? told->size : 0),
            place->now.count - (*site == newest)};
        place->has_changed = false;
    }
    total->changed.count = 0;
    if (newest != NO_INDEX)
        mark_changed(one, newest);
}

bool levels_add_checkpoint(process *one, gauge *total, const checkpoint_record *told) {
    if (told->steps < 0 || told->passes < 0)
        return false;
    add_levels(one, total, told);
    moment last = gauge_latest(total);
    // The clock may be set back, and threads may overwrite each other's count of the work.
    moment next = {
        .time_us = larger(told->time_us, last.time_us),
        .clocks = {[ON_BACKWARD] = told->steps ? told->steps + told->replays : 0,
                   [ON_FORWARD] = told->passes ? told->passes + told->replays : 0,
                   [ON_WORK] = larger(told->work, last.clocks[ON_WORK] + 1),
                   [ON_STEPS] = told->updates},
        .runs_begun = process_run_count(one),
        .floor = told->floor,
        .peak = told->peak,
        .taken = total->live + larger(0, total->reserve - total->pooled),
        .pile = total->pile,
    };
    for (size_t i = 0; i < BUSY_SITES && i < told->busy.count; i++)
        next.busy[i] = told->busy.items[i];
    *ARENA_APPEND(one->kept, total->checkpoints) = next;
    one->repeats |= told->repeats;
    one->latest_us = larger(one->latest_us, told->time_us);
    return true;
}

moment levels_progress(const process *one) {
    moment now = {.runs_begun = process_run_count(one)};
    ARRAY_EACH (total, one->gauges) {
        moment last = gauge_latest(total);
        last.clocks[ON_WORK] += now.clocks[ON_WORK];
        for (progress_clock clock = 0; clock < CLOCKS; clock++)
            now.clocks[clock] =
                larger(now.clocks[clock], clock == ON_FORWARD ? 0 : last.clocks[clock]);
    }
    return now;
}
