#include "judge/findings.h"

#include <stdlib.h>

#include "base/size.h"
#include "judge/across_runs.h"
#include "judge/forecast.h"
#include "judge/holders.h"
#include "judge/over_time.h"
#include "judge/remainder.h"
#include "judge/stacks.h"
#include "judge/within_runs.h"

// The causes of one key, gravest and largest first: that one speaks for the rest.
typedef LIST(const cause) same_causes;

static int by_key_then_gravity(const void *a, const void *b) {
    const cause *first = a;
    const cause *second = b;
    return first->key != second->key           ? COMPARE(first->key, second->key)
           : first->verdict != second->verdict ? COMPARE(second->verdict, first->verdict)
                                               : COMPARE(second->bytes, first->bytes);
}

typedef ARRAY(report_point) amounts;

static int by_place(const void *a, const void *b) {
    return COMPARE(((const report_point *)a)->at, ((const report_point *)b)->at);
}

static int by_bytes(const void *a, const void *b) {
    return COMPARE(((const report_point *)a)->bytes, ((const report_point *)b)->bytes);
}

// Sorts by place, and adds up the amounts that share one.
static void combine(amounts *list) {
    if (list->count == 0)
        return;
    ARRAY_SORT(*list, by_place);
    size_t last = 0;
    for (size_t i = 1; i < list->count; i++) {
        if (list->items[i].at == list->items[last].at)
            list->items[last].bytes += list->items[i].bytes;
        else
            list->items[++last] = list->items[i];
    }
    list->count = last + 1;
}

static int64_t median(amounts *list) {
    if (list->count == 0)
        return 0;
    ARRAY_SORT(*list, by_bytes);
    return (list->items[(list->count - 1) / 2].bytes + list->items[list->count / 2].bytes) / 2;
}

static int64_t index_of_run(process *one, size_t number) {
    return (int64_t)process_run(one, number)->sweep_index;
}

// Growth within a run is that run's. Zero if it was in none.
static size_t run_of_rise(const cause *subject) {
    const gauge *total = site_gauge(subject->owner, subject->main_site);
    if (!subject->within_run)
        return 0;
    return subject->by == BY_REMAINDER
               ? total->books.items[subject->last_checkpoint].runs_begun
               : total->checkpoints.items[subject->last_checkpoint].runs_begun;
}

static void add_runs(report_finding *finding, sweep *all, same_causes causes) {
    amounts by_run = {0};
    ARRAY_EACH (subject, causes) {
        ARRAY_EACH (cut, subject->slices)
            *ARRAY_APPEND(by_run) =
                (report_point){index_of_run(subject->owner, cut->run), cut->bytes};
        if (run_of_rise(subject))
            *ARRAY_APPEND(by_run) =
                (report_point){index_of_run(subject->owner, run_of_rise(subject)), subject->bytes};
    }
    combine(&by_run);
    LIST_RESERVE(all->kept, finding->runs, by_run.count);
    ARRAY_EACH (left, by_run)
        LIST_ADD(finding->runs) = all->runs.items[left->at].id;
    int64_t growth = causes.items->growth_per_run;
    finding->bytes_per_run = larger(0, growth ? growth : median(&by_run));
    free(by_run.items);
}

static void add_timeline(report_finding *finding, sweep *all, same_causes causes) {
    amounts steps = {0};
    ARRAY_EACH (subject, causes) {
        process *one = subject->owner;
        ARRAY_EACH (cut, subject->slices) {
            *ARRAY_APPEND(steps) =
                (report_point){index_of_run(one, one->ended.items[cut->from]), cut->bytes};
            if (cut->to < one->counted)
                *ARRAY_APPEND(steps) =
                    (report_point){index_of_run(one, one->ended.items[cut->to]), -cut->bytes};
        }
    }
    combine(&steps);
    LIST_RESERVE(all->kept, finding->timeline, steps.count);
    int64_t held = 0;
    ARRAY_EACH (next, steps)
        if (next->bytes)
            LIST_ADD(finding->timeline) = (report_point){next->at, larger(0, held += next->bytes)};
    free(steps.items);
}

static void add_last_garbage(report_finding *finding, sweep *all, same_causes causes) {
    LIST_RESERVE(all->kept, finding->last_garbage, causes.count);
    ARRAY_EACH (subject, causes) {
        process *one = subject->owner;
        int64_t bytes = 0;
        ARRAY_EACH (cut, subject->slices)
            bytes += cut->to < one->counted && cut->runs_ended >= one->ended.count ? cut->bytes : 0;
        if (bytes > 0 && cause_is_garbage(subject))
            LIST_ADD(finding->last_garbage) =
                (report_point){index_of_run(one, one->ended.items[one->counted - 1]), bytes};
    }
}

static void add_ranks(report_finding *finding, sweep *all, same_causes causes) {
    amounts ranks = {0};
    ARRAY_EACH (subject, causes)
        if (subject->owner->rank >= 0)
            ARRAY_APPEND(ranks)->at = subject->owner->rank;
    combine(&ranks);
    LIST_RESERVE(all->kept, finding->ranks, ranks.count);
    ARRAY_EACH (rank, ranks)
        LIST_ADD(finding->ranks) = rank->at;
    free(ranks.items);
}

static report_finding describe(sweep *all, same_causes causes) {
    const cause *subject = causes.items;
    const alloc_site *site = stacks_split(all, subject->owner, subject->main_site);
    report_finding finding = {
        .verdict = subject->verdict,
        .memory = site->memory,
        .device = site->memory == MEMORY_DEVICE ? site->device : ABSENT,
        .smi = gauge_smi_number(all, site_gauge(subject->owner, subject->main_site)),
        .within_run = subject->within_run,
        .among_tests = process_runs_tests(subject->owner),
        .bounded_by = subject->verdict == VERDICT_KEPT ? subject->bounded_by : NULL,
        .allocated_at = site->allocated_at,
        .allocated_inside = site->allocated_inside,
        .over_time = over_time_of_causes(all, causes.items, causes.count),
    };
    ARRAY_EACH (other, causes) {
        finding.bytes += other->bytes;
        finding.out_of_memory |= other->out_of_memory;
    }
    holders_describe(&finding, all, subject);
    add_runs(&finding, all, causes);
    add_timeline(&finding, all, causes);
    add_last_garbage(&finding, all, causes);
    add_ranks(&finding, all, causes);
    forecast_add(&finding, all, subject);
    return finding;
}

// How much a view of a cause says.
typedef enum { RANK_KEPT, RANK_BOUNDED, RANK_EXPLAINED, RANK_UNDECIDED, RANK_ACCUSED } view_rank;

static view_rank rank_of(const cause *view) {
    if (cause_is_accused(view))
        return RANK_ACCUSED;
    if (view->undecided)
        return RANK_UNDECIDED;
    if (view->verdict == VERDICT_LATE || (view->within_run && view->bounded_by))
        return RANK_EXPLAINED;
    return view->bounded_by ? RANK_BOUNDED : RANK_KEPT;
}

// Of two views of one cause, the one of higher rank stands, or the larger of two mere sizes.
static void take_causes(cause_list *own, index_map *by_key, cause_list more) {
    ARRAY_EACH (subject, more) {
        size_t index = index_map_claim(by_key, subject->key, own->count);
        if (index == own->count || !own->items) {
            *ARRAY_APPEND(*own) = *subject;
            continue;
        }
        cause *known = &own->items[index];
        view_rank rank = rank_of(subject);
        bool is_better = rank > rank_of(known) || (rank == rank_of(known) && rank <= RANK_BOUNDED &&
                                                   subject->bytes > known->bytes);
        causes_free(is_better ? known : subject);
        if (is_better)
            *known = *subject;
    }
    free(more.items);
}

static void state_undecided(sweep *all, const cause *subject) {
    size_text size = size_format(subject->bytes);
    const char *text =
        subject->within_run
            ? arena_format(all->kept,
                           "%s piled up in too few steps to tell a leak from memory that is "
                           "set up once. Let the program run for longer.",
                           size.text)
        : subject->trend.kind == TREND_RISING
            ? arena_format(all->kept,
                           "A holder grew to %s, and this journal is too old to say whether "
                           "the work grew with it. Run the sweep again.",
                           size.text)
            : arena_format(all->kept,
                           "%s piled up in a process of 2 runs, too few to tell a leak from "
                           "memory that is kept once. Run at least three in each process.",
                           size.text);
    judge_add_blind_spot(all, text, true);
}

static void find_causes(sweep *all, process *one, cause_list *found) {
    // Memory dies with its process, so one run of a larger sweep can harm no other. A test
    // that had a worker to itself will not always have.
    size_t runs = process_run_count(one);
    bool is_test = process_runs_tests(one);
    bool is_part = runs <= 1 && !is_test && (all->runs.count > 1 || one->whole_run != NO_INDEX);
    cause_list own = {0};
    index_map by_key = {0};
    if (!is_part)
        take_causes(&own, &by_key, across_runs_find(all, one));
    take_causes(&own, &by_key, within_runs_find(all, one));
    take_causes(&own, &by_key, remainder_find(all, one));
    bool is_healthy = true;
    ARRAY_EACH (subject, own)
        is_healthy &= !cause_is_accused(subject) || !sweep_counts(all, cause_site(subject)->memory);
    if (is_healthy && !is_part && runs <= 1 && !is_test)
        take_causes(&own, &by_key, within_runs_list_largest(all, one));

    bool has_said_why = false;
    ARRAY_EACH (subject, own) {
        bool matters = exceeds_tolerance(all, subject->bytes);
        if (matters && subject->undecided && !has_said_why &&
            sweep_counts(all, cause_site(subject)->memory)) {
            state_undecided(all, subject);
            has_said_why = true;
        }
        if (matters && !(is_part && subject->verdict == VERDICT_KEPT))
            *ARRAY_APPEND(*found) = *subject;
        else
            causes_free(subject);
    }
    index_map_free(&by_key);
    free(own.items);
}

void findings_list(sweep *all) {
    cause_list causes = {0};
    ARRAY_EACH (one, all->processes)
        find_causes(all, *one, &causes);
    ARRAY_SORT(causes, by_key_then_gravity);
    for (size_t first = 0, end = 0; first < causes.count; first = end) {
        // A rank that holds a bounded amount is not named for another rank's leak.
        const cause *subject = &causes.items[first];
        while (end < causes.count && causes.items[end].key == subject->key &&
               (causes.items[end].verdict == subject->verdict || causes.items[end].owner->rank < 0))
            end++;
        *ARRAY_APPEND(all->findings) = describe(all, (same_causes){subject, end - first});
    }
    ARRAY_EACH (subject, causes)
        causes_free(subject);
    free(causes.items);
}
