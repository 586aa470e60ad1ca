#include "judge/findings/over_time.h"

enum { POINTS = 200 };

// The steps by which the bytes change at each point.
typedef struct {
    const sweep *all;
    int64_t changes[POINTS + 1];
} chart;

// The first point that is not before this time.
static int64_t point_of(const chart *drawn, int64_t time_us) {
    double span = (double)larger(drawn->all->report.latest_us - drawn->all->started_us, 1);
    double point = (double)(time_us - drawn->all->started_us) / span * (POINTS - 1);
    return point <= 0 ? 0 : point >= POINTS ? POINTS : (int64_t)(point + 0.999);
}

// A checkpoint falls in mid-step, so each of its values is the lower of two.
static void add_series(chart *drawn, const process *one, const moment *moments, size_t count,
                       const int64_t *series) {
    // Memory goes with its process, unless that was among the last to end.
    int64_t end = point_of(drawn, one->latest_us) + 1;
    end = end > POINTS - POINTS / 20 ? POINTS : end;
    int64_t level = 0;
    for (size_t i = 0; i < count; i++) {
        bool in_mid_step = moments[i].peak && i + 1 < count;
        int64_t next = in_mid_step ? smaller(series[i], series[i + 1]) : series[i];
        drawn->changes[smaller(point_of(drawn, moments[i].time_us), end - 1)] += next - level;
        level = next;
    }
    drawn->changes[end] -= level;
}

// Where the bytes stay level, only the ends are given.
static point_list finish(sweep *all, const chart *drawn) {
    report_point points[POINTS];
    size_t count = 0;
    int64_t level = 0;
    double span_ms = (double)larger(all->report.latest_us - all->started_us, 0) / 1000;
    for (int i = 0; all->report.latest_us && i < POINTS; i++) {
        level += drawn->changes[i];
        report_point next = {(int64_t)(span_ms * i / (POINTS - 1)), larger(level, 0)};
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
        ARRAY_EACH (total, (*one)->gauges) {
            if (all->used_gpu ? total - (*one)->gauges.items < MEMORY_DEVICE
                              : total != (*one)->gauges.items)
                continue;
            SCOPED int64_t *floors = memory_new(total->checkpoints.count, sizeof *floors);
            for (size_t i = 0; i < total->checkpoints.count; i++)
                floors[i] = total->checkpoints.items[i].floor;
            add_series(&drawn, *one, total->checkpoints.items, total->checkpoints.count, floors);
        }
    return finish(all, &drawn);
}

point_list over_time_of_causes(sweep *all, const cause *causes, size_t count) {
    chart drawn = {all, {0}};
    for (const cause *subject = causes; subject < causes + count; subject++) {
        SCOPED int64_t *bytes = cause_bytes(subject);
        size_t known = cause_is_garbage(subject) && subject->table->at_run_ends
                           ? subject->owner->counted
                           : subject->known;
        for (size_t i = 0; subject->by == BY_REMAINDER && i < known; i++)
            bytes[i] = larger(0, bytes[i] - subject->rise.base);
        add_series(&drawn, subject->owner, subject->table->moments.items, known, bytes);
    }
    return finish(all, &drawn);
}

point_list over_time_of_peaks(sweep *all, const gauge *total, const report_peak *peak) {
    chart drawn = {all, {0}};
    int64_t highs[POINTS + 1] = {0};
    int64_t from =
        total->checkpoints.count ? point_of(&drawn, total->checkpoints.items->time_us) : 0;
    ARRAY_EACH (window, total->checkpoints) {
        int64_t to = point_of(&drawn, window->time_us);
        for (int64_t i = smaller(from + 1, to); i <= to; i++)
            highs[i] = larger(highs[i], smaller(window->peak, peak->bytes));
        from = to;
    }
    for (int64_t i = from + 1; i < POINTS; i++) // The last window has no checkpoint.
        highs[i] = highs[from];
    if (peak->at_ms != ABSENT)
        highs[smaller(point_of(&drawn, all->started_us + peak->at_ms * 1000), POINTS - 1)] =
            peak->bytes;
    for (int i = 0; i < POINTS; i++)
        drawn.changes[i] = highs[i] - (i ? highs[i - 1] : 0);
    return finish(all, &drawn);
}
