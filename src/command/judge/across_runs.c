#include "judge/across_runs.h"

#include <stdlib.h>

#include "judge/bounds.h"
#include "judge/joins.h"

enum { FEWEST_CYCLING_RUNS = 2, MOST_POINTS = 512, TRIFLE_DIVISOR = 1024 };

// A quantity after each run, kept as the steps by which it changes.
typedef struct {
    size_t at;
    int64_t change;
} step;
typedef ARRAY(step) step_list;

typedef struct {
    step_list bytes;
    step_list runs; // How many runs have memory here.
    int run_count;
    int garbage_runs;
    int64_t lasting_bytes; // After more than one run.
    int64_t carried_bytes; // Into a run, and not only to the program's end.
    int64_t failed_bytes;  // Left by a failed run, and still there when the last run ended.
    int64_t tests_bytes;   // Left by a test, and still there when the program ended.
} evidence;

static void add_interval(step_list *steps, size_t from, size_t to, int64_t amount) {
    *ARRAY_APPEND(*steps) = (step){from, amount};
    *ARRAY_APPEND(*steps) = (step){to, -amount};
}

// At one place, falls come before rises.
static int by_place(const void *a, const void *b) {
    const step *first = a;
    const step *second = b;
    return first->at != second->at ? COMPARE(first->at, second->at)
                                   : COMPARE(first->change, second->change);
}

static int by_run(const void *a, const void *b) {
    return COMPARE(((const slice *)a)->run, ((const slice *)b)->run);
}

static const slice *weigh_run(const cause *subject, const slice *first, evidence *facts) {
    process *one = subject->owner;
    const run_history *past = process_run(one, first->run);
    const slice *cut = first;
    int64_t to = 0;
    bool garbage = false;
    for (; cut < subject->slices.items + subject->slices.count && cut->run == first->run; cut++) {
        add_interval(&facts->bytes, cut->from, cut->to, cut->bytes);
        to = larger(to, cut->to);
        garbage |= cut->carried_as_garbage;
        facts->lasting_bytes += cut->to - cut->from > 1 ? cut->bytes : 0;
        facts->carried_bytes += cut->from < one->carried_runs ? cut->bytes : 0;
        if (past->failed && cut->from < one->counted && cut->runs_ended >= process_run_count(one))
            facts->failed_bytes += cut->bytes;
        if (run_is_test(past) && one->exited && cut->runs_ended == STILL_LIVE)
            facts->tests_bytes += cut->bytes;
    }
    add_interval(&facts->runs, first->from, (size_t)to, 1);
    facts->run_count++;
    facts->garbage_runs += garbage;
    return cut;
}

typedef struct {
    trend_point points[MOST_POINTS];
    size_t count;
} series;

// After each of the first `runs` runs, or after evenly spaced ones.
static void sample(const step_list *steps, size_t runs, series *out) {
    out->count = runs < MOST_POINTS ? runs : MOST_POINTS;
    size_t next = 0;
    int64_t level = 0;
    for (size_t i = 0; i < out->count; i++) {
        size_t at = (i + 1) * runs / out->count;
        for (; next < steps->count && steps->items[next].at < at; next++)
            level += steps->items[next].change;
        out->points[i] = (trend_point){(int64_t)at, level};
    }
}

static int64_t most_of(const step_list *steps) {
    int64_t level = 0;
    int64_t most = 0;
    ARRAY_EACH (next, *steps)
        most = larger(most, level += next->change);
    return most;
}

// How many runs the cause's memory is known after.
static size_t runs_seen(const cause *subject) {
    int64_t runs = subject->owner->counted;
    ARRAY_EACH (cut, subject->slices)
        runs = larger(runs, cut->to);
    return (size_t)runs;
}

// Nothing can grow once the GPU is full. So the runs up to the one after the first failure are
// tried first, and then all: one oversized early run must not excuse the later ones.
static size_t runs_until_full(process *one, size_t runs) {
    ARRAY_EACH (failure, one->failures)
        if (failure->run != RUN_SETUP && failure->run != RUN_UNKNOWN)
            return (size_t)smaller((int64_t)runs, process_run(one, failure->run)->ended_before + 1);
    return runs;
}

// Between searches, the holder of a site's memory is a guess, and the site's total is not. So where
// memory comes and goes, that must rise too.
static bool its_sites_rise(const sweep *all, const cause *subject, size_t runs) {
    const process *one = subject->owner;
    bool *is_own = memory_new(one->sites.count, sizeof *is_own);
    ARRAY_EACH (cut, subject->slices)
        is_own[cut->site] = true;
    step_list steps = {0};
    ARRAY_EACH (cut, one->slices)
        if (is_own[cut->site] && cut->to > cut->from)
            add_interval(&steps, cut->from, cut->to, cut->bytes);
    ARRAY_SORT(steps, by_place);
    series bytes;
    sample(&steps, runs, &bytes);
    free(steps.items);
    free(is_own);
    return trend_of(bytes.points, bytes.count, all->settings.tolerance).kind != TREND_FLAT;
}

static void judge_rise(sweep *all, cause *subject, const evidence *facts) {
    series bytes;
    size_t seen = runs_seen(subject);
    size_t runs = runs_until_full(subject->owner, seen);
    for (;; runs = seen) {
        sample(&facts->bytes, runs, &bytes);
        subject->trend = trend_of(bytes.points, bytes.count, all->settings.tolerance);
        if (subject->trend.kind == TREND_RISING || runs == seen)
            break;
    }
    subject->bounded_by = bounds_declared(subject);
    if (subject->bounded_by || bytes.count < 2)
        return;
    int64_t last = bytes.points[bytes.count - 1].bytes;
    if (seen == 2)
        subject->undecided = !subject->turns_over && subject->by != BY_WORKSPACE &&
                             exceeds_tolerance(all, bytes.points[0].bytes) &&
                             exceeds_tolerance(all, last - bytes.points[0].bytes);
    if (subject->trend.kind == TREND_REFILLING && facts->lasting_bytes > 0)
        subject->bounded_by = "the program, which has emptied it before";
    if (subject->trend.kind != TREND_RISING ||
        (subject->turns_over && !its_sites_rise(all, subject, runs)))
        return;

    series held;
    sample(&facts->runs, runs, &held);
    trend_point middle = bytes.points[(bytes.count - 1) / 2];
    manner_of_growth manner = {
        .accumulates = trend_of(held.points, held.count, 1).kind != TREND_FLAT,
        .while_training = true,
        .relative_growth = (double)last / (double)larger(middle.bytes, 1) - 1,
    };
    subject->bounded_by = bounds_of_work(subject, manner);
    // The first release's journals do not say whether the work grew.
    subject->undecided = !manner.accumulates && !subject->owner->latest_us;
    if (subject->bounded_by || subject->undecided)
        return;
    subject->verdict = VERDICT_LEAK;
    if (cause_site(subject)->role == ROLE_HELD) // A pool grows in lumps, so no one run is typical.
        subject->growth_per_run =
            (last - bytes.points->bytes) / larger((int64_t)runs - bytes.points->at, 1);
    else if (!manner.accumulates)
        subject->growth_per_run = (last - middle.bytes) / larger((int64_t)runs - middle.at, 1);
}

static void decide(sweep *all, cause *subject, const evidence *facts) {
    subject->verdict = VERDICT_KEPT;
    if (cause_is_garbage(subject)) {
        subject->trend.rises = facts->garbage_runs;
        subject->verdict =
            facts->garbage_runs >= FEWEST_CYCLING_RUNS ? VERDICT_CYCLE : VERDICT_LATE;
        return;
    }
    // One of these is enough, with no trend. Tests differ from each other, and what they are meant
    // to share is in a fixture, which is set-up, or in a function's cache.
    const holder_record *keeper = subject->by == BY_HOLDER ? subject->keeper : NULL;
    if (keeper && ((keeper->exception && !keeper->last_traceback &&
                    exceeds_tolerance(all, facts->failed_bytes)) ||
                   (!keeper->cached && exceeds_tolerance(all, facts->tests_bytes)))) {
        subject->verdict = VERDICT_LEAK;
        return;
    }
    if (facts->run_count > 1)
        judge_rise(all, subject, facts);
    else
        subject->bounded_by = bounds_declared(subject);
    if (subject->verdict != VERDICT_LEAK && subject->by != BY_WORKSPACE &&
        exceeds_tolerance(all, facts->carried_bytes) &&
        !exceeds_tolerance(all, facts->lasting_bytes))
        subject->verdict = VERDICT_LATE;
}

static void note_failures(cause *subject) {
    process *one = subject->owner;
    ARRAY_EACH (cut, subject->slices) {
        // The first failure of a run that began after the slice's own had ended.
        size_t low = 0;
        for (size_t high = one->failures.count; low < high;) {
            size_t middle = (low + high) / 2;
            if (process_run(one, one->failures.items[middle].run)->ended_before > cut->from)
                high = middle;
            else
                low = middle + 1;
        }
        const run_history *failed =
            low < one->failures.count ? process_run(one, one->failures.items[low].run) : NULL;
        subject->out_of_memory |= failed && failed->has_carried && failed->ended_before <= cut->to;
    }
}

static void judge_cause(sweep *all, cause *subject) {
    ARRAY_SORT(subject->slices, by_run);
    evidence facts = {0};
    for (const slice *cut = subject->slices.items;
         cut < subject->slices.items + subject->slices.count;)
        cut = weigh_run(subject, cut, &facts);
    ARRAY_SORT(facts.bytes, by_place);
    ARRAY_SORT(facts.runs, by_place);
    subject->bytes = most_of(&facts.bytes);
    decide(all, subject, &facts);
    note_failures(subject);
    free(facts.bytes.items);
    free(facts.runs.items);
}

// `weights` is scratch space with an entry for each site, zero before and after.
static void choose_main_site(cause *subject, int64_t *weights) {
    ARRAY_EACH (cut, subject->slices)
        if ((weights[cut->site] += cut->bytes) > weights[subject->main_site])
            subject->main_site = cut->site;
    ARRAY_EACH (cut, subject->slices)
        weights[cut->site] = 0;
}

// What is gone at the end may have gone with main()'s variables, and a process that was cut short
// has no end. So a cause that never let go of more than a trifle is taken as it was when the last
// run ended.
static void extend_to_last_run(cause_set *set) {
    process *one = set->owner;
    uint32_t runs = (uint32_t)one->ended.count;
    bool *is_extended = memory_new(set->causes.count, sizeof *is_extended);
    size_t known = set->causes.count;
    for (size_t i = 0; i < known; i++) {
        cause *subject = &set->causes.items[i];
        bool reaches_end = false;
        int64_t bytes[2] = {0}; // By whether they were freed before the last run ended.
        ARRAY_EACH (cut, subject->slices) {
            bytes[cut->runs_ended < runs] += cut->bytes;
            reaches_end |= cut->to == runs;
        }
        subject->turns_over = bytes[true] > bytes[false] / TRIFLE_DIVISOR;
        is_extended[i] = !subject->turns_over && !reaches_end && !cause_is_garbage(subject) &&
                         !run_is_test(process_run(one, one->ended.items[runs - 1]));
        ARRAY_EACH (cut, subject->slices)
            cut->to = is_extended[i] ? runs : cut->to;
    }
    ARRAY_EACH (cut, one->uncounted) {
        size_t index = (size_t)(causes_claim(set, cut->site, cut->holder) - set->causes.items);
        if (index < known && is_extended[index])
            *ARRAY_APPEND(set->causes.items[index].slices) = *cut;
    }
    set->causes.count = known;
    free(is_extended);
}

cause_list across_runs_find(sweep *all, process *one) {
    cause_set set = {.owner = one};
    ARRAY_EACH (cut, one->slices) {
        // Garbage does not count at the end, also where no last search was there to say so.
        if (cut->holder != NO_INDEX && one->holders.items[cut->holder].garbage && one->exited)
            cut->to = (uint32_t)smaller(cut->to, one->carried_runs);
        if (cut->to > cut->from && causes_is_in_use(one, cut->site, cut->holder))
            *ARRAY_APPEND(causes_claim(&set, cut->site, cut->holder)->slices) = *cut;
    }
    extend_to_last_run(&set);
    cause_list causes = causes_finish(&set);
    int64_t *weights = memory_new(one->sites.count, sizeof *weights);
    ARRAY_EACH (subject, causes) {
        choose_main_site(subject, weights);
        judge_cause(all, subject);
    }
    free(weights);
    joins_try(all, &causes, judge_cause);
    return causes;
}
