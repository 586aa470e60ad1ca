#include "judge/forecast.h"

#include <stdlib.h>

#include "judge/bounds.h"
#include "judge/remainder.h"
#include "judge/series.h"

enum { PARTS = 8 };

static int64_t whole(double figure) {
    return figure >= 0 && figure < 0x1p53 ? (int64_t)(figure + 0.5) : ABSENT;
}

// Over parts of equal work, less the two slowest: those may hold our own searches.
static double per_second(const checkpoint *points, const int64_t *series, size_t first,
                         size_t last) {
    double seconds[PARTS] = {0};
    double growth[PARTS] = {0};
    double work = (double)(points[last].work - points[first].work);
    for (size_t i = first + 1; i <= last; i++) {
        int64_t part = smaller(
            PARTS - 1,
            larger(0, whole(PARTS * (double)(points[i].work - points[first].work) / work - 0.51)));
        seconds[part] += (double)(points[i].time_us - points[i - 1].time_us) / 1e6;
        growth[part] += (double)(series[i] - series[i - 1]);
    }
    double all_growth = (double)(series[last] - series[first]);
    double all_seconds = 0;
    int counted = 0;
    for (int part = 0; part < PARTS; part++) {
        int slower = 0;
        for (int other = 0; other < PARTS; other++)
            slower +=
                seconds[other] > seconds[part] || (seconds[other] == seconds[part] && other < part);
        all_seconds += slower >= 2 ? seconds[part] : 0;
        counted += slower >= 2;
    }
    return all_seconds > 0 ? all_growth * counted / PARTS / all_seconds : -1;
}

typedef struct {
    int64_t crept; // The remainder, since the first entry.
    double remainder_per_second;
    double all_per_second; // All that cannot be given back.
    int64_t all_per_run;
} growth_of_books;

static int64_t kept_by(const books_entry *entry) {
    return entry->live + entry->stranded;
}

// Over the later half of the runs, and in time from this moment on. All zero without books.
static growth_of_books books_growth(const gauge *device, int64_t from_us) {
    growth_of_books found = {0};
    if (device->books.count == 0)
        return found;
    const books_entry *entries = device->books.items;
    int64_t *levels = remainder_series(device);
    for (size_t i = 0; i < device->books.count; i++)
        levels[i] += entries[i].told.rounding;
    size_t end = device->books.count - 1;
    size_t start = end;
    while (start > 0 && entries[start - 1].told.time_us >= from_us)
        start--;
    double seconds =
        (double)larger(entries[end].told.time_us - entries[start].told.time_us, 1) / 1e6;
    found.crept = levels[0] ? larger(0, levels[end] - levels[0]) : 0;
    found.remainder_per_second = (double)larger(0, levels[end] - levels[start]) / seconds;
    found.all_per_second = found.remainder_per_second +
                           (double)larger(0, entries[end].live - entries[start].live) / seconds;

    while (end > 0 && !entries[end].after_runs)
        end--;
    size_t middle = 0;
    for (size_t i = 0; i < end; i++)
        middle = entries[i].after_runs && entries[i].after_runs <= (entries[end].after_runs + 1) / 2
                     ? i
                     : middle;
    if (entries[middle].after_runs && middle < end)
        found.all_per_run =
            (levels[end] + kept_by(&entries[end]) - levels[middle] - kept_by(&entries[middle])) /
            larger(1, (int64_t)(entries[end].after_runs - entries[middle].after_runs));
    free(levels);
    return found;
}

static void add_remainder_within_run(report_finding *finding, const cause *subject,
                                     const gauge *device, bool can_fill) {
    const books_entry *first = &device->books.items[subject->first_checkpoint];
    const books_entry *last = &device->books.items[subject->last_checkpoint];
    double seconds = (double)larger(last->told.time_us - first->told.time_us, 1) / 1e6;
    finding->bytes_per_second = whole((double)subject->bytes / seconds);
    if (last->work > first->work)
        finding->bytes_per_1000_allocations =
            larger(0, whole(1000 * (double)subject->bytes / (double)(last->work - first->work)));
    if (last->steps - first->steps > 1)
        finding->bytes_per_step = subject->bytes / (last->steps - first->steps);
    growth_of_books growth = books_growth(device, first->told.time_us);
    int64_t room = bounds_capacity(subject->owner, device) - growth.crept - last->told.accounted;
    if (can_fill && growth.all_per_second > 0)
        finding->exhausts_in_seconds = whole((double)larger(room, 0) / growth.all_per_second);
}

// From all that grows on the device. A pool takes more from it than it hands out.
static int64_t seconds_until_full(const cause *subject, const gauge *total, size_t first,
                                  size_t last) {
    const checkpoint *points = total->checkpoints.items;
    int64_t *floors = series_of_floors(total);
    double rate = per_second(points, floors, first, last);
    free(floors);
    double waste = (double)(points[last].taken - points[first].taken) /
                   (double)larger(points[last].floor - points[first].floor, 1);
    waste = waste < 1 ? 1 : waste > 2 ? 2 : waste;
    int64_t peak = 0;
    for (size_t i = first; i <= last; i++)
        peak = larger(peak, points[i].peak);
    growth_of_books other = books_growth(total, points[first].time_us);
    double room =
        (double)(bounds_capacity(subject->owner, total) - other.crept) / waste - (double)peak;
    rate += other.remainder_per_second / waste;
    return rate > 0 ? whole(room > 0 ? room / rate : 0) : ABSENT;
}

static void add_within_run(report_finding *finding, const cause *subject, const gauge *total,
                           bool can_fill) {
    const checkpoint *points = total->checkpoints.items;
    size_t last = subject->last_checkpoint;
    // The later half of the rise is past the program's warming up.
    size_t first = subject->first_checkpoint;
    int64_t middle = points[first].work + (points[last].work - points[first].work) / 2;
    int64_t *bytes = series_of_bytes(subject);
    while (first + PARTS < last && points[first].work < middle)
        first++;
    if (first < last) {
        finding->bytes_per_second = whole(per_second(points, bytes, first, last));
        finding->bytes_per_1000_allocations =
            larger(0, whole(1000 * (double)(bytes[last] - bytes[first]) /
                            (double)larger(points[last].work - points[first].work, 1)));
        if (points[last].steps - points[first].steps > 1)
            finding->bytes_per_step = whole((double)(bytes[last] - bytes[first]) /
                                            (double)(points[last].steps - points[first].steps));
        if (can_fill)
            finding->exhausts_in_seconds = seconds_until_full(subject, total, first, last);
    }
    free(bytes);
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
    int64_t rate = growing < 2               ? 0
                   : subject->growth_per_run ? subject->growth_per_run
                                             : subject->bytes / growing;
    growth_of_books growth = books_growth(total, 0);
    rate = rate > 0 ? larger(rate, growth.all_per_run) : 0;
    int64_t room =
        larger(0, bounds_capacity(subject->owner, total) - growth.crept - total->latest_peak);
    return rate > 0 ? (int64_t)all->runs.count + room / rate + 1 : ABSENT;
}

void forecast_add(report_finding *finding, const sweep *all, const cause *subject) {
    finding->bytes_per_second = finding->bytes_per_step = ABSENT;
    finding->exhausts_in_seconds = finding->exhausts_at_run = ABSENT;
    const gauge *total = site_gauge(subject->owner, subject->main_site);
    bool can_fill =
        subject->verdict == VERDICT_LEAK && total->total > 0 && subject->owner->failures.count == 0;
    if (subject->within_run && subject->by == BY_REMAINDER)
        add_remainder_within_run(finding, subject, total, can_fill);
    else if (subject->within_run && cause_is_accused(subject))
        add_within_run(finding, subject, total, can_fill);
    else if (can_fill && subject->slices.count)
        finding->exhausts_at_run = run_that_will_not_fit(all, subject, total);
}
