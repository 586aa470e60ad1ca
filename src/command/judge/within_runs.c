#include "judge/within_runs.h"

#include <stdlib.h>

#include "judge/bounds.h"
#include "judge/joins.h"
#include "judge/series.h"

enum { FEWEST_RUNS_TO_COMPARE = 3, LISTED_HOLDERS = 5, ENOUGH_STEPS = 8 };

// A native program may fill a pool as it starts, and allocate nothing afterwards.
enum { LARGEST_LIKELY_POOL = 32 };

static int64_t model_work(const checkpoint *at) {
    return at->steps + at->passes;
}

static int64_t live_now(const cause *subject) {
    double bytes = 0;
    ARRAY_EACH (own, subject->sites)
        bytes += (double)(subject->owner->sites.items[own->site].now.bytes % (INT64_C(1) << 48)) *
                 own->part;
    return (int64_t)bytes;
}

// The first checkpoint after the last step.
static size_t last_step(const gauge *total) {
    const checkpoint *points = total->checkpoints.items;
    size_t index = total->checkpoints.count - 1;
    while (index > 0 && points[index - 1].steps == points[index].steps)
        index--;
    return index;
}

// By the first clock that shows one. Where a model is at work, growth counts only beside that work.
static rise find_rise(const sweep *all, const process *one, const gauge *total,
                      const int64_t *series) {
    for (progress_clock clock = 0; clock < CLOCK_COUNT && total->checkpoints.count; clock++) {
        rise found = series_rise(total, series, clock, all->settings.tolerance);
        const checkpoint *first = &total->checkpoints.items[found.first];
        const checkpoint *end = &total->checkpoints.items[total->checkpoints.count - 1];
        bool is_loading = model_work(end) > model_work(first);
        bool is_saving = model_work(first) > 0 && one->exited && first->work > end->work / 2;
        // Steps that went on beside all of it have already shown that it stopped.
        bool is_settled = clock != CLOCK_STEPS && end->steps - first->steps >= ENOUGH_STEPS &&
                          series[found.last] - series[last_step(total)] < all->settings.tolerance;
        if (found.trend.kind != TREND_FLAT && !is_settled &&
            !(clock == CLOCK_WORK && (is_loading || is_saving)))
            return found;
    }
    return (rise){0};
}

static bool total_rises(const sweep *all, const gauge *total) {
    int64_t *floors = series_of_floors(total);
    bool rises = false;
    for (progress_clock clock = 0; clock < CLOCK_COUNT; clock++)
        rises |=
            series_rise(total, floors, clock, all->settings.tolerance).trend.kind != TREND_FLAT;
    free(floors);
    return rises;
}

// A cause that rose, with what is known of how.
typedef struct {
    const checkpoint *first;
    const checkpoint *last;
    const checkpoint *end; // The gauge's last.
    int64_t added_count;
    manner_of_growth manner;
} rising;

static rising describe_rise(const cause *subject, const int64_t *bytes, rise found) {
    const gauge *total = site_gauge(subject->owner, subject->main_site);
    const checkpoint *points = total->checkpoints.items;
    int64_t *counts = series_of_counts(subject);
    size_t middle = found.last;
    while (middle > 0 && points[middle].work > points[found.last].work / 2)
        middle--;
    int64_t added = counts[found.last] - counts[found.first];
    rising facts = {
        &points[found.first],
        &points[found.last],
        &points[total->checkpoints.count - 1],
        added,
        {.accumulates = counts[found.last] - counts[middle] > larger(1, counts[found.last] / 16),
         .was_let_go = found.fell || live_now(subject) < bytes[found.last] / 2,
         .while_training = points[found.last].steps > points[found.first].steps,
         .relative_growth = (double)bytes[found.last] / (double)larger(bytes[middle], 1) - 1}};
    free(counts);
    return facts;
}

static const char *bound_of(const cause *subject, const rising *facts) {
    holder_record keeper = subject->by == BY_HOLDER ? *subject->keeper : (holder_record){0};
    const char *declared = bounds_declared(subject);
    if (declared)
        return declared;
    if (subject->trend.kind == TREND_REFILLING)
        return "the program, which has emptied it before";
    // Unlike a function's variable, a global lets go only when it is told to.
    if (keeper.held_by.count && keeper.held_by.items->kind == STEP_GLOBAL &&
        facts->manner.was_let_go && model_work(facts->last) == model_work(facts->first))
        return "the program, which has emptied it since";
    if (keeper.in_call && facts->manner.was_let_go)
        return "one call of a library, which gave it back as it returned";
    if (keeper.model && model_work(facts->last) == model_work(facts->first))
        return "the size of one model";
    if (subject->owner->exited && !keeper.graph && !facts->manner.while_training &&
        facts->first->steps > 0 && facts->first->work > facts->end->work / 2)
        return "one last pass after the training";
    return bounds_of_work(subject, facts->manner);
}

// Whether the judgement across runs has had its say, or a run has cleaned up after itself.
static bool is_matter_for_runs(const cause *subject, const rising *facts) {
    process *one = subject->owner;
    size_t runs = process_run_count(one);
    bool is_one_of_several = runs > 1 || (runs == 1 && run_is_test(process_run(one, 1)));
    return facts->last->runs_begun >= facts->first->runs_begun + FEWEST_RUNS_TO_COMPARE - 1 ||
           (is_one_of_several && (facts->manner.was_let_go || facts->last->runs_begun == 0));
}

static void decide(cause *subject, const rising *facts) {
    const alloc_site *site = cause_site(subject);
    bool is_bare =
        facts->last->work - facts->first->work <= facts->added_count + facts->added_count / 4;
    if (cause_is_garbage(subject)) {
        // Some garbage comes and goes in any program. It matters where it is most of the memory.
        if (site->repeats && facts->manner.accumulates &&
            (subject->trend.kind == TREND_RISING || subject->bytes > facts->last->peak / 2))
            subject->verdict = VERDICT_CYCLE;
        return;
    }
    if (!subject->owner->header.python && is_bare && facts->manner.was_let_go)
        return;
    subject->bounded_by = bound_of(subject, facts);
    if (subject->bounded_by)
        return;
    if (site->repeats &&
        (subject->owner->header.python || !is_bare || facts->added_count >= LARGEST_LIKELY_POOL))
        subject->verdict = VERDICT_LEAK;
    else
        subject->undecided =
            site->origin == ORIGIN_DIRECT && facts->manner.accumulates &&
            !facts->manner.was_let_go &&
            (!subject->owner->exited || (subject->by == BY_HOLDER && subject->keeper->collection));
}

static void judge_cause(sweep *all, cause *subject) {
    const gauge *total = site_gauge(subject->owner, subject->main_site);
    int64_t *bytes = series_of_bytes(subject);
    rise found = find_rise(all, subject->owner, total, bytes);
    subject->trend = found.trend;
    subject->bytes = larger(live_now(subject), total->checkpoints.count ? bytes[found.last] : 0);
    if (found.trend.kind != TREND_FLAT) {
        rising facts = describe_rise(subject, bytes, found);
        subject->within_run = !is_matter_for_runs(subject, &facts);
        subject->first_checkpoint = found.first;
        subject->last_checkpoint = found.last;
        if (subject->within_run)
            decide(subject, &facts);
        ARRAY_EACH (failure, subject->owner->failures)
            subject->out_of_memory |=
                cause_is_accused(subject) && failure->time_us >= facts.first->time_us &&
                total == process_gauge(subject->owner, MEMORY_DEVICE, failure->entry.device);
    }
    // What is left to be joined must be from work that repeats.
    subject->turns_over =
        !cause_site(subject)->repeats || (found.trend.kind != TREND_FLAT && !subject->within_run);
    free(bytes);
}

static int64_t most_at_site(const alloc_site *site) {
    int64_t most = site->now.bytes;
    ARRAY_EACH (level, site->levels)
        most = larger(most, level->bytes);
    return most;
}

static void add_site(cause_set *set, size_t site, size_t holder, double part) {
    const alloc_site *sites = set->owner->sites.items;
    if (!causes_is_in_use(set->owner, site, holder))
        return;
    cause *subject = causes_claim(set, site, holder);
    if (most_at_site(&sites[site]) > subject->bytes) {
        subject->bytes = most_at_site(&sites[site]);
        subject->main_site = site;
    }
    *ARRAY_APPEND(subject->sites) = (site_part){site, part};
}

// A search may have come early, when the variable of the current step had a fair share. So a site
// is its largest holder's, and only other collections get a part.
static void share_out(cause_set *set, size_t site) {
    const process *one = set->owner;
    share_list holders = one->sites.items[site].holders;
    if (holders.count == 0) {
        add_site(set, site, NO_INDEX, 1);
        return;
    }
    for (int pass = 0, sum = 0; pass < 2; pass++) {
        ARRAY_EACH (next, holders) {
            int weight = (int)(100 * (double)larger(next->bytes, 1) /
                               (double)larger(holders.items->bytes, 1));
            if (next > holders.items &&
                (!one->holders.items[next->holder].collection || weight < 25))
                continue;
            if (pass == 0)
                sum += weight;
            else
                add_site(set, site, next->holder, (double)weight / sum);
        }
    }
}

static void find_in_gauge(sweep *all, process *one, const gauge *total, bool repeating,
                          cause_list *found) {
    // A native program with no runs is judged at its end too: all that is live there is lost.
    bool unfreed_is_lost = !one->header.python && one->exited && all->runs.count == 0 &&
                           total != process_gauge(one, MEMORY_CPU, 0);
    bool rises = total_rises(all, total);
    if (!rises && !unfreed_is_lost)
        return;
    cause_set set = {.owner = one};
    for (size_t site = 0; site < one->sites.count; site++) {
        const alloc_site *place = &one->sites.items[site];
        if (site_gauge(one, site) == total && (place->repeats || unfreed_is_lost) == repeating &&
            most_at_site(place) > 0)
            share_out(&set, site);
    }
    cause_list causes = causes_finish(&set);
    ARRAY_EACH (subject, causes) {
        judge_cause(all, subject);
        if (unfreed_is_lost && subject->by != BY_WORKSPACE && live_now(subject) > 0) {
            subject->verdict = VERDICT_LEAK;
            subject->bounded_by = NULL;
            subject->bytes = live_now(subject);
        }
    }
    joins_try(all, &causes, judge_cause);
    ARRAY_EACH (subject, causes) {
        if (cause_is_accused(subject) || subject->undecided || subject->bounded_by)
            *ARRAY_APPEND(*found) = *subject;
        else
            causes_free(subject);
    }
    free(causes.items);
}

cause_list within_runs_find(sweep *all, process *one) {
    cause_list found = {0};
    // Apart, so that a model's weights do not hide what its passes add.
    ARRAY_EACH (total, one->gauges) {
        find_in_gauge(all, one, total, true, &found);
        find_in_gauge(all, one, total, false, &found);
    }
    return found;
}

static int most_bytes_first(const void *a, const void *b) {
    return COMPARE(((const cause *)b)->bytes, ((const cause *)a)->bytes);
}

cause_list within_runs_list_largest(sweep *all, process *one) {
    cause_set set = {.owner = one};
    for (size_t site = 0; one->searched_all && site < one->sites.count; site++) {
        const alloc_site *place = &one->sites.items[site];
        double found = 0;
        ARRAY_EACH (part, place->holders)
            found += (double)larger(part->bytes, 1);
        ARRAY_EACH (part, place->holders) {
            if (!causes_is_in_use(one, site, part->holder))
                continue;
            cause *subject = causes_claim(&set, site, part->holder);
            if (site_gauge(one, site) == site_gauge(one, subject->main_site))
                *ARRAY_APPEND(subject->sites) =
                    (site_part){site, (double)larger(part->bytes, 1) / found};
            if (part->bytes > subject->bytes &&
                site_gauge(one, site) == site_gauge(one, subject->main_site))
                subject->main_site = site;
            subject->bytes += part->bytes;
        }
    }
    cause_list causes = causes_finish(&set);
    ARRAY_SORT(causes, most_bytes_first);
    size_t kept = 0;
    ARRAY_EACH (subject, causes) {
        subject->verdict = cause_is_garbage(subject) ? VERDICT_LATE : VERDICT_KEPT;
        if (sweep_counts(all, cause_site(subject)->memory) &&
            (kept < LISTED_HOLDERS || cause_is_garbage(subject)))
            causes.items[kept++] = *subject;
        else
            causes_free(subject);
    }
    causes.count = kept;
    return causes;
}
