#include "judge/verdicts/rises.h"

#include "judge/thresholds.h"

size_t rises_top(const cause *subject, const int64_t *bytes) {
    size_t top = 0;
    for (size_t i = 1; i < subject->known; i++)
        top = bytes[i] > bytes[top] ? i : top;
    return top;
}

// A series at the moments at which its clock moved.
typedef struct {
    trend_point *points;
    size_t *moments;
    size_t count;
} line;

// By the bytes that stayed, so that a step's temporaries move none of them.
static void set_moments(rise *found, line along, int64_t since) {
    trend_point *points = along.points;
    size_t start = 0;
    while (start + 1 < along.count && points[start + 1].at <= since)
        start++;
    for (size_t i = along.count - 1; i-- > start;)
        points[i].bytes = smaller(points[i].bytes, points[i + 1].bytes);
    found->base = points[start].bytes;
    int64_t growth = points[along.count - 1].bytes - found->base;
    found->first = found->middle = found->last = found->end = along.moments[along.count - 1];
    for (size_t i = along.count; i-- > start;) {
        int64_t grown = points[i].bytes - found->base;
        if (grown >= growth - growth / RISE_EDGE_DIVISOR)
            found->last = along.moments[i];
        if (grown >= growth / 2)
            found->middle = along.moments[i];
        found->first = along.moments[i];
        if (grown <= growth / RISE_EDGE_DIVISOR)
            break;
    }
}

// A reading of a clock that counts passes has the least that was there while it lasted, or it would
// be of some point within a step. The last may outlast the holder, so it ends if half has gone.
static void settle(line along, const int64_t *bytes, size_t length) {
    for (size_t at = 0; at < along.count; at++) {
        bool is_last = at + 1 == along.count;
        size_t from = along.moments[at];
        for (size_t i = from; i < (is_last ? length : along.moments[at + 1]); i++) {
            if (is_last && bytes[i] < bytes[from] / 2)
                break;
            along.points[at].bytes = smaller(along.points[at].bytes, bytes[i]);
        }
    }
}

static rise rise_along(const cause *subject, const int64_t *readings, const int64_t *bytes,
                       size_t length, bool counts_passes) {
    SCOPED trend_point *points = memory_new(length, sizeof *points);
    SCOPED size_t *moments = memory_new(length, sizeof *moments);
    line along = {points, moments, 0};
    for (size_t i = 0; i < length; i++) {
        if (readings[i] <= (along.count ? points[along.count - 1].at : 0))
            continue;
        moments[along.count] = i;
        points[along.count++] = (trend_point){readings[i], bytes[i]};
    }
    if (counts_passes)
        settle(along, bytes, length);
    trend shape = trend_of(along.points, along.count, subject->table->tolerance);
    rise found = {.kind = shape.kind, .rises = shape.rises};
    if (found.kind != TREND_FLAT) {
        set_moments(&found, along, shape.since);
        SCOPED int64_t *counts = cause_counts(subject);
        size_t risen = 0;
        for (; risen < along.count && (moments[risen] <= found.last || !subject->repeats); risen++)
            points[risen].bytes = counts[moments[risen]];
        found.accumulates = trend_of(points, risen, 1).kind != TREND_FLAT;
    }
    return found;
}

// The work of those windows that share a site with the later half of the cause's highest climb.
// Returns the last of them. The window at the top may have the next loop's sites as well.
static size_t read_loop_clock(const cause *subject, const int64_t *bytes, size_t top,
                              int64_t *readings) {
    SCOPED index_map in_loop = {0};
    size_t from = top;
    while (from > 0 && bytes[from - 1] > bytes[top] / 2)
        from--;
    for (size_t i = from; i < top || i == from; i++)
        for (int site = 0; site < BUSY_SITES && cause_moment(subject, i)->busy[site]; site++)
            index_map_claim(&in_loop, (uint64_t)cause_moment(subject, i)->busy[site], 0);
    size_t last = 0;
    for (size_t i = 0; i < subject->known; i++) {
        const moment *at = cause_moment(subject, i);
        // Where a journal names no sites, a loop ends as its memory goes.
        bool is_inside = !in_loop.count && (i <= top || bytes[i] > bytes[top] / 2);
        for (int site = 0; site < BUSY_SITES; site++)
            is_inside |= index_map_find(&in_loop, (uint64_t)at->busy[site]) != NO_INDEX;
        int64_t work = at->clocks[ON_WORK] - (i ? at[-1].clocks[ON_WORK] : 0);
        readings[i] = (i ? readings[i - 1] : 0) + (is_inside ? work : 0);
        last = is_inside ? i : last;
    }
    // The last window ends outside the loop, when its variables may be gone.
    for (size_t i = last; last > top && bytes[last] < bytes[last - 1] && i < subject->known; i++)
        readings[i] = readings[last - 1];
    return last;
}

static rise rise_until(const cause *subject, const int64_t *bytes, size_t length) {
    SCOPED int64_t *readings = memory_new(subject->known, sizeof *readings);
    rise found = {0};
    for (progress_clock clock = 0; clock <= ON_TIME && found.kind == TREND_FLAT; clock++) {
        for (size_t i = 0; i < length; i++)
            readings[i] = cause_reading(subject, i, clock);
        found = rise_along(subject, readings, bytes, length,
                           clock == ON_BACKWARD || clock == ON_FORWARD);
        // A deep model's pass may count as several, and its first one then looks like a rise. In a
        // training, the backward passes have told already.
        if (clock == ON_FORWARD &&
            cause_reading(subject, found.end, ON_BACKWARD) >=
                cause_reading(subject, found.first, ON_BACKWARD) + FEWEST_REPEATS)
            found = (rise){0};
    }
    // Unrelated things are in no one loop.
    if (!subject->table->at_run_ends && subject->by != BY_NOTHING_SHARED) {
        size_t top = rises_top(subject, bytes);
        size_t last = read_loop_clock(subject, bytes, top, readings);
        if (found.kind == TREND_FLAT && subject->repeats)
            found = rise_along(subject, readings, bytes, length, false);
        // Workers that share a loop let go one by one, as it comes to its end.
        if (found.kind == TREND_FLAT && subject->repeats && subject->keeper &&
            subject->keeper->collection && top < length &&
            readings[last] - readings[top] < readings[last] / MINOR_SHARE_DIVISOR)
            found = rise_along(subject, readings, bytes, top + 1, false);
        found.loop_ended = last + 1 < subject->known;
    }
    return found;
}

// Between searches, the holder of a run's memory is a guess, and its site is not. So where memory
// comes and goes, all that is from its sites must rise too.
static bool its_sites_rise(const cause *subject, size_t length) {
    const process *one = subject->owner;
    SCOPED bool *is_own = memory_new(one->sites.count, sizeof *is_own);
    ARRAY_EACH (cut, subject->slices)
        is_own[cut->site] = true;
    SCOPED slice_list of_sites = {0};
    ARRAY_EACH (cut, one->slices)
        if (is_own[cut->site] && cut->to > cut->from)
            *ARRAY_APPEND(of_sites) = *cut;
    cause whole = {.table = subject->table, .known = subject->known, .slices = of_sites};
    SCOPED int64_t *bytes = cause_bytes(&whole);
    return rise_until(&whole, bytes, length).kind != TREND_FLAT;
}

rise rises_find(const cause *subject, const int64_t *bytes) {
    if (subject->known == 0)
        return (rise){0};
    // Nothing can grow once the GPU is full, so the time until then is tried first. Then all of it
    // is: one oversized run must not excuse the later ones.
    size_t length = (size_t)smaller((int64_t)subject->table->until_full, (int64_t)subject->known);
    rise found = rise_until(subject, bytes, length);
    if (found.kind != TREND_RISING)
        found = rise_until(subject, bytes, length = subject->known);
    bool is_guessed = subject->table->at_run_ends && subject->turns_over;
    return found.kind != TREND_FLAT && is_guessed && !its_sites_rise(subject, length) ? (rise){0}
                                                                                      : found;
}
