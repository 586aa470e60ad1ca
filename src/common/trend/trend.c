#include "trend/trend.h"

#include <stdbool.h>

#include "base/numbers.h"

// The thresholds of a rise.
enum {
    // Finer points than so many would fall within single steps.
    MOST_POINTS = 128,
    // A span is looked at in eighths, and an eighth of the tolerance is a rise in one of them.
    PARTS = 8,
    // One jump is a model being built, and a second is its optimizer's state.
    FEWEST_RISES = 3,
    // A curve that levels off slows down by more than this factor: over the whole series, which has
    // its warming up, and over a span of it.
    MOST_SLOWING = 4,
    MOST_SLOWING_IN_SPAN = 2,
    // Any curve that is levelling off looks straight from close by, so a short span must be so much
    // steeper than the one before it, which is at least this part of the series.
    LEAST_STEEPENING = 4,
    SHORTEST_PAST_DIVISOR = 32,
    // This last part of the growth may be a temporary that the final point happened to catch.
    TAIL_DIVISOR = 16,
    // A rise has stopped once it has been level for so much longer than it ever paused.
    PAUSE_PERCENT = 160,
};

typedef struct {
    trend_point points[MOST_POINTS];
    int count;
    int64_t noise; // The deepest fall.
} line;

// Merges points that are close into the lowest of them. What is early in a long series was sampled
// within single steps, and would pass for deep falls.
static void thin_out(const trend_point *series, size_t count, line *out) {
    double width = (double)larger(series[count - 1].at, 1) / MOST_POINTS;
    out->count = 0;
    out->noise = 0;
    for (size_t i = 0; i < count; i++) {
        trend_point *last = out->count ? &out->points[out->count - 1] : NULL;
        trend_point next = {larger(series[i].at, 1), larger(series[i].bytes, 0)};
        if (last && (out->count == MOST_POINTS || (int64_t)(((double)next.at - 0.5) / width) <=
                                                      (int64_t)(((double)last->at - 0.5) / width)))
            *last = (trend_point){larger(next.at, last->at), smaller(next.bytes, last->bytes)};
        else
            out->points[out->count++] = next;
    }
}

static void keep_what_stayed(line *series) {
    for (int i = series->count - 1; i-- > 0;)
        series->points[i].bytes = smaller(series->points[i].bytes, series->points[i + 1].bytes);
}

// Also gives the point that follows the last fall of at least half that depth.
static int64_t deepest_fall(const line *raw, const line *stayed, int *trough) {
    int64_t deepest = 0;
    for (int i = 0; i < raw->count; i++) {
        int64_t fall = raw->points[i].bytes - stayed->points[i].bytes;
        deepest = larger(deepest, fall);
        *trough = fall > 0 && fall >= deepest / 2 ? i + 1 : *trough;
    }
    return deepest;
}

static int64_t level_at(const line *stayed, double at) {
    int64_t level = 0;
    for (int i = 0; i < stayed->count && (double)stayed->points[i].at <= at; i++)
        level = stayed->points[i].bytes;
    return level;
}

// Whether the last of the growth took no longer than the pauses before it allow. That is a
// sixteenth, or more where a dip that was not sampled could pass for it. It also sets `since`.
static bool rose_lately(const line *stayed, double from, int64_t step, trend *found) {
    trend_point end = stayed->points[stayed->count - 1];
    int64_t level = level_at(stayed, from);
    int64_t last_rise = -1;
    int64_t longest_pause = 0;
    int64_t rest =
        larger(found->growth / TAIL_DIVISOR, smaller(stayed->noise, found->growth / PARTS));
    for (int i = 0; i < stayed->count && end.bytes - level > rest; i++) {
        const trend_point *next = &stayed->points[i];
        if (next->bytes - level < step)
            continue;
        if (last_rise < 0)
            last_rise = found->since = i ? next[-1].at : 0;
        if ((double)next->at > (from + (double)end.at) / 2)
            longest_pause = larger(longest_pause, next->at - last_rise);
        last_rise = next->at;
        level = next->bytes;
    }
    double time_for_rest =
        ((double)end.at - from) * (double)rest / (double)larger(found->growth, 1);
    return (double)(end.at - last_rise) <=
           PAUSE_PERCENT / 100.0 * (time_for_rest + (double)longest_pause);
}

static trend over_span(const line *stayed, double from, int parts, int64_t tolerance) {
    double to = (double)stayed->points[stayed->count - 1].at;
    int64_t step = larger(tolerance / PARTS, 1);
    int64_t rises[PARTS];
    int64_t largest = 0;
    int64_t second = 0;
    int64_t level = level_at(stayed, from);
    trend found = {0};
    for (int i = 0; i < parts; i++) {
        rises[i] =
            level_at(stayed, i == parts - 1 ? to : from + (to - from) * (i + 1) / parts) - level;
        level += rises[i];
        found.rises += rises[i] >= step;
        second = larger(second, smaller(largest, rises[i]));
        largest = larger(largest, rises[i]);
    }
    // One large step, such as a model being built, says nothing of the pace.
    int64_t halves[2] = {0};
    for (int i = 0; i < parts; i++)
        halves[i >= parts / 2] += smaller(rises[i], second);
    found.growth = halves[0] + halves[1] - second;

    bool is_short = from > to / 2;
    double shortest = to / SHORTEST_PAST_DIVISOR;
    int64_t before = level_at(stayed, from) -
                     level_at(stayed, from - (to - from > shortest ? to - from : shortest));
    if (found.rises >= FEWEST_RISES && found.growth >= tolerance &&
        halves[1] >= halves[0] / (from > 0 ? MOST_SLOWING_IN_SPAN : MOST_SLOWING) &&
        (!is_short || (level - level_at(stayed, from)) / LEAST_STEEPENING >= before) &&
        rose_lately(stayed, from, step, &found))
        found.kind = TREND_RISING;
    return found;
}

static trend over_any_span(const line *stayed, int64_t tolerance) {
    double end = (double)stayed->points[stayed->count - 1].at;
    double from = 0;
    for (int first = 0; stayed->count - first >= FEWEST_RISES;) {
        trend found =
            over_span(stayed, from, (int)smaller(stayed->count - first, PARTS), tolerance);
        if (found.kind == TREND_RISING)
            return found;
        from = (from + end) / 2;
        while (first < stayed->count && (double)stayed->points[first].at <= from)
            first++;
    }
    return (trend){TREND_FLAT, 0, 0, 0};
}

trend trend_of(const trend_point *series, size_t count, int64_t tolerance) {
    if (count < FEWEST_RISES)
        return (trend){TREND_FLAT, 0, 0, 0};
    line raw;
    thin_out(series, count, &raw);
    line stayed = raw;
    keep_what_stayed(&stayed);
    int trough = 0;
    int64_t deepest = stayed.noise = deepest_fall(&raw, &stayed, &trough);
    trend found = over_any_span(&stayed, tolerance);
    if (found.kind == TREND_FLAT || found.growth / 2 >= deepest)
        return found;
    // What came after the last fall may go as the rest did, so the troughs themselves must rise.
    stayed.count = trough + 1;
    trend of_troughs = over_any_span(&stayed, tolerance);
    if (of_troughs.kind == TREND_RISING && of_troughs.growth >= deepest / 2 &&
        of_troughs.since <= stayed.points[trough].at / 2)
        return of_troughs;
    found.kind = TREND_REFILLING;
    return found;
}
