#include "judge/findings/rates.h"

#include "judge/inventory/remainder.h"

// A rise is timed in parts. A rate is not stretched to a second from much less.
enum { PARTS = 8, SHORTEST_TIMED_US = 2000000 };

static int64_t whole(double figure) {
    return figure >= 0 && figure < 0x1p53 ? (int64_t)(figure + 0.5) : ABSENT;
}

DEFINE_ORDER(by_value, double, COMPARE(*a, *b))

// The median over stretches of half the rise, as a moment may fall anywhere within a step. Negative
// if the count stood still.
static double slope(const cause *subject, const int64_t *bytes, progress_clock clock) {
    rise span = subject->rise;
    const moment *at = cause_moment(subject, 0);
    int64_t half = (at[span.last].clocks[clock] - at[span.first].clocks[clock]) / 2;
    SCOPED ARRAY(double) slopes = {0};
    for (size_t from = span.first, to = from; half > 0 && to <= span.last;) {
        int64_t apart = at[to].clocks[clock] - at[from].clocks[clock];
        if (apart < half)
            to++;
        else
            *ARRAY_APPEND(slopes) = (double)(bytes[to] - bytes[from++]) / (double)apart;
    }
    ARRAY_SORT(slopes, by_value);
    return slopes.count ? slopes.items[slopes.count / 2] : -1;
}

// Over the later half of the rise, in parts of equal work less the two slowest: those may hold our
// own searches.
static double per_second(const cause *subject, const int64_t *series) {
    rise span = subject->rise;
    size_t first = span.middle + PARTS <= span.last ? span.middle : span.first;
    const moment *points = cause_moment(subject, 0);
    double work = (double)(points[span.last].clocks[ON_WORK] - points[first].clocks[ON_WORK]);
    double seconds[PARTS] = {0};
    for (size_t i = first + 1; i <= span.last; i++) {
        double place =
            work > 0 ? (double)(points[i].clocks[ON_WORK] - points[first].clocks[ON_WORK]) / work
                     : 0;
        seconds[smaller(PARTS - 1, larger(0, whole(PARTS * place - 0.51)))] +=
            (double)(points[i].time_us - points[i - 1].time_us) / 1e6;
    }
    memory_sort(seconds, PARTS, sizeof *seconds, by_value);
    int counted = seconds[0] > 0 ? PARTS - 2 : PARTS;
    double all_seconds = 0;
    for (int part = 0; part < counted; part++)
        all_seconds += seconds[part] * PARTS / counted;
    return all_seconds > 0 ? (double)(series[span.last] - series[first]) / all_seconds : -1;
}

typedef struct {
    int64_t crept; // The remainder, since the first entry.
    double remainder_per_second;
    int64_t all_per_run; // Of all that cannot be given back.
} growth_of_books;

// In time from this moment on, and over the later half of the runs. All zero without books.
static growth_of_books books_growth(const gauge *device, int64_t from_us) {
    growth_of_books found = {0};
    if (device->books.count == 0)
        return found;
    const books_entry *entries = device->books.items;
    SCOPED int64_t *levels = remainder_series(device);
    size_t end = device->books.count - 1;
    size_t start = end;
    for (size_t i = end + 1; i-- > 0;) {
        levels[i] += entries[i].told.rounding;
        start = entries[i].at.time_us >= from_us ? i : start;
    }
    found.crept = levels[0] ? larger(0, levels[end] - levels[0]) : 0;
    found.remainder_per_second =
        (double)larger(0, levels[end] - levels[start]) * 1e6 /
        (double)larger(entries[end].at.time_us - entries[start].at.time_us, 1);

    while (end > 0 && !entries[end].at.clocks[ON_RUNS])
        end--;
    int64_t runs = entries[end].at.clocks[ON_RUNS];
    for (size_t i = 0; i < end; i++) {
        int64_t then = entries[i].at.clocks[ON_RUNS];
        if (then && then <= (runs + 1) / 2)
            found.all_per_run = (levels[end] + entries[end].live + entries[end].stranded -
                                 levels[i] - entries[i].live - entries[i].stranded) /
                                larger(1, runs - then);
    }
    return found;
}

// From all that grows on the device. A pool takes more from it than it hands out.
static int64_t seconds_until_full(const cause *subject, const gauge *total) {
    const moment *first = cause_moment(subject, subject->rise.first);
    const moment *last = cause_moment(subject, subject->rise.last);
    SCOPED int64_t *floors = memory_new(subject->known, sizeof *floors);
    int64_t peak = gauge_latest(total).peak;
    for (size_t i = subject->rise.first; i < subject->known; i++) {
        floors[i] = cause_moment(subject, i)->floor;
        peak = larger(peak, cause_moment(subject, i)->peak);
    }
    double rate = per_second(subject, floors);
    double waste =
        (double)(last->taken - first->taken) / (double)larger(last->floor - first->floor, 1);
    waste = waste < 1 ? 1 : waste > 2 ? 2 : waste;
    growth_of_books other = books_growth(total, first->time_us);
    double room =
        (double)(gauge_capacity(subject->owner, total) - other.crept) / waste - (double)peak;
    rate = (rate > 0 ? rate : 0) + other.remainder_per_second / waste;
    return rate > 0 ? whole(room > 0 ? room / rate : 0) : ABSENT;
}

int64_t rates_per_run(const cause *subject) {
    rise span = subject->rise;
    bool is_pool = role_is(cause_site(subject)->role, PRIVATE_POOL) || subject->by == BY_REMAINDER;
    if (!subject->table->at_run_ends || subject->verdict != VERDICT_LEAK ||
        span.kind == TREND_FLAT || (span.accumulates && !is_pool))
        return 0;
    size_t from = is_pool || span.middle == span.end ? span.first : span.middle;
    SCOPED int64_t *bytes = cause_bytes(subject);
    return (bytes[span.end] - bytes[from]) / larger((int64_t)(span.end - from), 1);
}

// The first run whose peak would not fit, were it like the last but for all that grows.
static int64_t run_that_will_not_fit(const sweep *all, const cause *subject, const gauge *total) {
    int64_t growing = 0;
    int64_t first = INT64_MAX;
    ARRAY_EACH (cut, subject->slices) {
        growing = larger(growing, cut->to);
        first = smaller(first, cut->from);
    }
    growing -= first;
    if (growing < 2)
        return ABSENT;
    int64_t rate = rates_per_run(subject);
    growth_of_books growth = books_growth(total, 0);
    rate = larger(rate ? rate : subject->bytes / growing, growth.all_per_run);
    int64_t room =
        larger(0, gauge_capacity(subject->owner, total) - growth.crept - total->latest_peak);
    return rate > 0 ? (int64_t)all->runs.count + room / rate + 1 : ABSENT;
}

void rates_add(report_finding *finding, const sweep *all, const cause *subject) {
    const gauge *total = site_gauge(subject->owner, subject->main_site);
    bool can_fill =
        subject->verdict == VERDICT_LEAK && total->total > 0 && subject->owner->failures.count == 0;
    if (subject->table->at_run_ends && can_fill)
        finding->exhausts_at_run = run_that_will_not_fit(all, subject, total);
    if (subject->table->at_run_ends || subject->rise.kind == TREND_FLAT)
        return;
    SCOPED int64_t *bytes = cause_bytes(subject);
    finding->bytes_per_step = whole(slope(subject, bytes, ON_STEPS));
    if (subject->by == BY_HOLDER && subject->keeper->items > 1 && subject->rise.accumulates)
        finding->bytes_per_item = larger(0, subject->keeper->bytes / subject->keeper->items);
    finding->bytes_per_1000_allocations = larger(0, whole(1000 * slope(subject, bytes, ON_WORK)));
    if (cause_moment(subject, subject->rise.end)->time_us -
            cause_moment(subject, subject->rise.first)->time_us >=
        SHORTEST_TIMED_US)
        finding->bytes_per_second = whole(per_second(subject, bytes));
    if (can_fill && subject->owner->ending == ENDING_NOT_YET && !subject->rise.loop_ended)
        finding->exhausts_in_seconds = seconds_until_full(subject, total);
}
