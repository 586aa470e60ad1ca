#include "judge/over_time.h"

#include <stdlib.h>

#include "judge/remainder.h"
#include "judge/series.h"

enum { MOMENTS = 200 };

// The steps by which the bytes change at each moment.
typedef struct {
    const sweep *all;
    int64_t changes[MOMENTS + 1];
} chart;

// The first moment that is not before this time.
static size_t moment_of(const chart *drawn, int64_t time_us) {
    double span = (double)larger(drawn->all->latest_us - drawn->all->started_us, 1);
    double moment = (double)(time_us - drawn->all->started_us) / span * (MOMENTS - 1);
    return moment <= 0 ? 0 : moment >= MOMENTS ? MOMENTS : (size_t)(moment + 0.999);
}

static void add_interval(chart *drawn, const process *one, int64_t from_us, int64_t to_us,
                         int64_t bytes) {
    // Memory goes with its process, unless that was among the last to end.
    size_t end = moment_of(drawn, one->latest_us) + 1;
    end = end > MOMENTS - MOMENTS / 20 ? MOMENTS : end;
    drawn->changes[smaller((int64_t)moment_of(drawn, from_us), (int64_t)end - 1)] += bytes;
    drawn->changes[to_us == INT64_MAX ? end
                                      : (size_t)smaller((int64_t)moment_of(drawn, to_us),
                                                        (int64_t)end - 1)] -= bytes;
}

// Frees the series. A site's memory is sampled in mid-step, so each value is the lower of two.
static void add_series(chart *drawn, const process *one, const gauge *total, int64_t *series) {
    const checkpoint *points = total->checkpoints.items;
    for (size_t i = 0, count = total->checkpoints.count; i < count; i++)
        add_interval(drawn, one, points[i].time_us,
                     i + 1 < count ? points[i + 1].time_us : INT64_MAX,
                     i + 1 < count ? smaller(series[i], series[i + 1]) : series[i]);
    free(series);
}

static void add_remainder(chart *drawn, const cause *subject) {
    const gauge *device = site_gauge(subject->owner, subject->main_site);
    const books_entry *entries = device->books.items;
    int64_t *levels = remainder_series(device);
    for (size_t i = subject->first_checkpoint; i < subject->last_checkpoint; i++)
        add_interval(drawn, subject->owner, entries[i + 1].told.time_us, INT64_MAX,
                     levels[i + 1] - levels[i]);
    free(levels);
}

// When the run after the one in this place began.
static int64_t time_after(process *one, size_t place) {
    size_t next = place < one->ended.count ? one->ended.items[place] + 1 : SIZE_MAX;
    return next <= process_run_count(one) ? process_run(one, next)->started_us : one->latest_us;
}

// Where the bytes stay level, only the ends are given.
static point_list finish(sweep *all, const chart *drawn) {
    report_point points[MOMENTS];
    size_t count = 0;
    int64_t level = 0;
    double span_ms = (double)larger(all->latest_us - all->started_us, 0) / 1000;
    for (int i = 0; all->latest_us && i < MOMENTS; i++) {
        level += drawn->changes[i];
        report_point next = {(int64_t)(span_ms * i / (MOMENTS - 1)), larger(level, 0)};
        if (count && (points[count - 1].at == next.at ||
                      (count > 1 && points[count - 1].bytes == next.bytes &&
                       points[count - 2].bytes == next.bytes)))
            count--;
        points[count++] = next;
    }
    return (point_list){arena_copy(all->kept, points, count, sizeof *points), count};
}

point_list over_time_of_total(sweep *all) {
    chart drawn = {all, {0}};
    ARRAY_EACH (one, all->processes)
        ARRAY_EACH (total, (*one)->gauges)
            if (all->used_gpu ? total - (*one)->gauges.items >= MEMORY_DEVICE
                              : total == (*one)->gauges.items)
                add_series(&drawn, *one, total, series_of_floors(total));
    return finish(all, &drawn);
}

point_list over_time_of_causes(sweep *all, const cause *causes, size_t count) {
    chart drawn = {all, {0}};
    for (const cause *subject = causes; subject < causes + count; subject++) {
        process *one = subject->owner;
        if (subject->by == BY_REMAINDER && subject->within_run)
            add_remainder(&drawn, subject);
        if (subject->sites.count)
            add_series(&drawn, one, site_gauge(one, subject->main_site), series_of_bytes(subject));
        ARRAY_EACH (cut, subject->slices)
            add_interval(&drawn, one, time_after(one, cut->from),
                         cut->to < one->counted ? time_after(one, cut->to) : INT64_MAX, cut->bytes);
    }
    return finish(all, &drawn);
}
