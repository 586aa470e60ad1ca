#include "judge/remainder.h"

#include <stdlib.h>

#include "base/hash.h"
#include "judge/books.h"
#include "judge/series.h"
#include "judge/stacks.h"

// Healthy programs creep by tens of MiB. CUDA loads a kernel as it is first used, and all those of
// the usual libraries come to about a GiB.
static const int64_t TOLERANCE = 64 << 20;
static const int64_t MOST_CODE = 1 << 30;

enum { FEWEST_OBJECTS = 2, LARGEST_KERNEL = 2 << 20 };

// `typical` ranks them, and more than `most` for each is not theirs.
static const struct {
    workspace_kind kind;
    int64_t typical;
    int64_t most;
} objects[ROLE_COUNT] = {
    [ROLE_STREAM] = {{"CUDA streams", HOLDER_STREAMS}, 1, 2 << 20},
    [ROLE_GRAPH] = {{"CUDA graphs", HOLDER_GRAPHS}, 1, 256 << 20},
    [ROLE_MODULE] = {{"CUDA modules", HOLDER_MODULES}, 4, INT64_C(1) << 36},
    [ROLE_POOL] = {{"CUDA memory pools", HOLDER_POOLS}, 64, INT64_C(1) << 36},
    [ROLE_CONTEXT] = {{"CUDA contexts", HOLDER_CONTEXTS}, 512, INT64_C(1) << 31},
};
static const workspace_kind kernels = {"a library's kernels", HOLDER_KERNELS};
static const workspace_kind unseen = {"outside gpuleak's hooks", HOLDER_UNSEEN};

// A pool's cache can be used again, unless the program keeps making new pools.
int64_t *remainder_series(const gauge *device) {
    int64_t most_pools = 0;
    size_t rises = 0;
    ARRAY_EACH (entry, device->books) {
        rises += entry->pools > most_pools;
        most_pools = larger(most_pools, entry->pools);
    }
    int64_t *levels = memory_new(device->books.count, sizeof *levels);
    for (size_t i = 0; i < device->books.count; i++) {
        const books_entry *entry = &device->books.items[i];
        int64_t in_pools = rises > FEWEST_OBJECTS ? entry->told.in_pools : 0;
        levels[i] = entry->told.driver >= 0
                        ? larger(0, books_remainder(entry) - entry->in_stream_pool) + in_pools
                    : i ? levels[i - 1]
                        : 0;
    }
    return levels;
}

// The same from zero, less what came as the program reached new code.
static int64_t *without_code(const gauge *device, const int64_t *levels) {
    const books_entry *entries = device->books.items;
    int64_t *rest = memory_new(device->books.count, sizeof *rest);
    int64_t code = 0;
    for (size_t i = 1; i < device->books.count; i++) {
        int64_t change = levels[i - 1] ? levels[i] - levels[i - 1] : 0;
        bool is_new = entries[i].told.sites != entries[i - 1].told.sites;
        int64_t excused = is_new ? smaller(larger(change, 0), MOST_CODE - code) : 0;
        code += excused;
        rest[i] = larger(0, rest[i - 1] + change - excused);
    }
    return rest;
}

typedef enum { BY_RUNS, BY_STEPS, BY_WORK, BY_TIME, CLOCKS } books_clock;

static rise rise_by(books_clock clock, const gauge *device, const int64_t *series,
                    int64_t tolerance) {
    int64_t *readings = memory_new(device->books.count, sizeof *readings);
    for (size_t i = 0; i < device->books.count; i++) {
        const books_entry *entry = &device->books.items[i];
        int64_t elapsed = entry->told.time_us - device->books.items->told.time_us;
        readings[i] =
            (int64_t[]){(int64_t)entry->after_runs, entry->steps, entry->work, elapsed}[clock];
    }
    rise found = series_rise_along(readings, series, device->books.count, tolerance);
    free(readings);
    return found;
}

static int64_t count_at(const alloc_site *site, size_t entry) {
    int64_t count = 0;
    ARRAY_EACH (change, site->counts)
        count = (size_t)change->at <= entry ? change->bytes : count;
    return count;
}

// The site whose objects piled up as the bytes did, and could take that much. Else NO_INDEX.
static size_t likeliest_objects(const process *one, const gauge *device, const int64_t *levels,
                                rise span) {
    int64_t growth = levels[span.last] - levels[span.first];
    size_t half = span.first;
    while (half < span.last && levels[half] - levels[span.first] < growth / 2)
        half++;
    double bytes_by_half = (double)(levels[half] - levels[span.first]) / (double)larger(growth, 1);
    int64_t in_pools = device->books.items[span.last].told.in_pools;
    int64_t of_role[ROLE_COUNT] = {0};
    ARRAY_EACH (index, device->object_sites) {
        const alloc_site *site = &one->sites.items[*index];
        of_role[site->role] += count_at(site, span.last) - count_at(site, span.first);
    }
    size_t best = NO_INDEX;
    int64_t best_weight = 0;
    ARRAY_EACH (index, device->object_sites) {
        const alloc_site *site = &one->sites.items[*index];
        int64_t added = count_at(site, span.last) - count_at(site, span.first);
        bool is_stream_pool = site->role == ROLE_STREAM && site->part == BOOKS_LIBRARIES;
        int64_t most = site->part == BOOKS_LIBRARIES ? LARGEST_KERNEL : objects[site->role].most;
        if (is_stream_pool || added < FEWEST_OBJECTS || of_role[site->role] < growth / most ||
            (site->role == ROLE_POOL && in_pools < growth / 2))
            continue;
        double lead = (double)(count_at(site, half) - count_at(site, span.first)) / (double)added -
                      bytes_by_half;
        if (lead > -0.35 && lead < 0.35 && added * objects[site->role].typical > best_weight) {
            best = *index;
            best_weight = added * objects[site->role].typical;
        }
    }
    return best;
}

static void explain(cause *subject, gauge *device, const int64_t *levels, rise span) {
    process *one = subject->owner;
    int number = (int)device->books.items->told.device;
    subject->main_site = likeliest_objects(one, device, levels, span);
    if (subject->main_site == NO_INDEX) {
        subject->main_site = one->sites.count;
        *ARRAY_APPEND(one->sites) = (alloc_site){.memory = MEMORY_DEVICE,
                                                 .role = ROLE_RESERVE,
                                                 .device = number,
                                                 .last_holder = NO_INDEX};
        subject->workspace = &unseen;
    } else if (cause_site(subject)->part == BOOKS_LIBRARIES) {
        subject->workspace = &kernels;
        if (subject->bytes < MOST_CODE) {
            subject->verdict = VERDICT_KEPT;
            subject->undecided = false;
            subject->bounded_by = "the number of shapes that the program uses";
        }
    } else {
        subject->workspace = &objects[cause_site(subject)->role].kind;
        device->accused_objects = subject->bytes;
    }
    subject->key = hash_word(hash_text(HASH_SEED + (uint64_t)number, subject->workspace->name),
                             stacks_identity(one, subject->main_site));
}

// Each run is charged with what stayed of its growth.
static void add_slices(cause *subject, const gauge *device, const int64_t *levels, rise span) {
    const process *one = subject->owner;
    const books_entry *entries = device->books.items;
    int64_t stayed = levels[span.last];
    size_t later = span.last;
    for (size_t i = span.last; i-- > span.first;) {
        if (!entries[i].after_runs)
            continue;
        size_t place = entries[later].after_runs - 1;
        if (levels[i] < stayed)
            *ARRAY_APPEND(subject->slices) = (slice){.run = (uint32_t)one->ended.items[place],
                                                     .site = (uint32_t)subject->main_site,
                                                     .holder = NO_INDEX,
                                                     .bytes = stayed - levels[i],
                                                     .from = (uint32_t)place,
                                                     .to = (uint32_t)one->ended.count,
                                                     .runs_ended = STILL_LIVE};
        stayed = smaller(stayed, levels[i]);
        later = i;
    }
    int64_t runs = (int64_t)(entries[span.last].after_runs - entries[span.first].after_runs);
    subject->growth_per_run = subject->bytes / larger(runs, 1);
}

// Two runs are too few for a trend, but the second of two like runs has nothing new to load.
static rise rise_in_second_run(const gauge *device, const int64_t *repeated, int64_t tolerance) {
    rise found = {0};
    for (size_t i = 0; i < device->books.count; i++) {
        size_t runs = device->books.items[i].after_runs;
        found.first = runs == 1 ? i : found.first;
        found.last = runs == 2 ? i : found.last;
    }
    return repeated[found.last] - repeated[found.first] >= tolerance ? found : (rise){0};
}

static void judge_device(sweep *all, process *one, gauge *device, cause_list *found) {
    int64_t tolerance = larger(TOLERANCE, all->settings.tolerance);
    int64_t *levels = remainder_series(device);
    int64_t *repeated = without_code(device, levels);
    cause subject = {.owner = one, .by = BY_REMAINDER, .verdict = VERDICT_LEAK};
    rise span = {0};
    // A sweep's runs are alike after the first, while each test has new code.
    for (books_clock clock = 0; clock < CLOCKS && span.trend.kind != TREND_RISING; clock++) {
        subject.within_run = clock != BY_RUNS;
        bool counts_all = !subject.within_run && !process_runs_tests(one);
        span = rise_by(clock, device, counts_all ? levels : repeated, tolerance);
        if (span.fell && process_run_count(one) > 1)
            span = (rise){0};
    }
    if (span.trend.kind != TREND_RISING) {
        span = one->ended.count == 2 ? rise_in_second_run(device, repeated, tolerance) : (rise){0};
        subject = (cause){.owner = one, .by = BY_REMAINDER, .undecided = true};
    }
    subject.bytes = levels[span.last] - levels[span.first];
    if (span.first < span.last && subject.bytes >= tolerance) {
        subject.first_checkpoint = span.first;
        subject.last_checkpoint = span.last;
        subject.out_of_memory = one->failures.count > 0;
        explain(&subject, device, levels, span);
        if (!subject.within_run)
            add_slices(&subject, device, levels, span);
        *ARRAY_APPEND(*found) = subject;
    }
    free(levels);
    free(repeated);
}

cause_list remainder_find(sweep *all, process *one) {
    cause_list found = {0};
    ARRAY_EACH (device, one->gauges)
        if (device->books.count)
            judge_device(all, one, device, &found);
    return found;
}
