#include "judge/series.h"

#include <stdlib.h>

int64_t *series_of_floors(const gauge *total) {
    int64_t *series = memory_new(total->checkpoints.count, sizeof *series);
    for (size_t i = 0; i < total->checkpoints.count; i++)
        series[i] = total->checkpoints.items[i].floor;
    return series;
}

static int64_t *series_of(const cause *subject, bool of_counts) {
    const gauge *total = site_gauge(subject->owner, subject->main_site);
    int64_t *series = memory_new(total->checkpoints.count, sizeof *series);
    ARRAY_EACH (own, subject->sites) {
        int64_t before = 0;
        ARRAY_EACH (level, subject->owner->sites.items[own->site].levels) {
            int64_t now = of_counts
                              ? level->count
                              : (int64_t)((double)(level->bytes % (INT64_C(1) << 53)) * own->part);
            series[level->checkpoint] += now - before;
            before = now;
        }
    }
    for (size_t i = 1; i < total->checkpoints.count; i++)
        series[i] += series[i - 1];
    return series;
}

int64_t *series_of_bytes(const cause *subject) {
    return series_of(subject, false);
}

int64_t *series_of_counts(const cause *subject) {
    return series_of(subject, true);
}

static int64_t reading(const checkpoint *at, progress_clock clock) {
    int64_t seen = clock == CLOCK_STEPS ? at->steps : at->passes;
    return clock == CLOCK_WORK ? at->work : seen ? seen + at->replays : 0;
}

rise series_rise(const gauge *total, const int64_t *series, progress_clock clock,
                 int64_t tolerance) {
    int64_t *readings = memory_new(total->checkpoints.count, sizeof *readings);
    for (size_t i = 0; i < total->checkpoints.count; i++)
        readings[i] = reading(&total->checkpoints.items[i], clock);
    rise found = series_rise_along(readings, series, total->checkpoints.count, tolerance);
    free(readings);
    return found;
}

rise series_rise_along(const int64_t *readings, const int64_t *series, size_t length,
                       int64_t tolerance) {
    trend_point *points = memory_new(length, sizeof *points);
    size_t *places = memory_new(length, sizeof *places);
    size_t count = 0;
    size_t highest = 0;
    for (size_t i = 0; i < length; i++) {
        int64_t at = readings[i];
        if (at <= (count ? points[count - 1].at : 0))
            continue;
        highest = series[i] >= points[highest].bytes ? count : highest;
        places[count] = i;
        points[count++] = (trend_point){at, series[i]};
    }

    rise found = {.trend = trend_of(points, count, tolerance)};
    if (found.trend.kind == TREND_FLAT && highest + 1 < count &&
        points[highest].at >= points[count - 1].at - points[count - 1].at / 4) {
        trend before_fall = trend_of(points, highest + 1, tolerance);
        if (before_fall.kind != TREND_FLAT &&
            points[highest].bytes - points[count - 1].bytes >= before_fall.growth / 2) {
            found = (rise){.trend = before_fall, .fell = true};
            count = highest + 1;
        }
    }
    for (size_t i = 0; i < count; i++) {
        found.first = i == 0 || points[i].at <= found.trend.since ? places[i] : found.first;
        found.last = places[i];
    }
    free(points);
    free(places);
    return found;
}
