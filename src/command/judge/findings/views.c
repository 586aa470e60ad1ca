#include "judge/findings/views.h"

#include "base/size.h"
#include "judge/inventory/inventory.h"
#include "judge/inventory/remainder.h"
#include "judge/verdicts/leftovers.h"
#include "judge/verdicts/verdicts.h"

enum { LISTED_HOLDERS = 5 };

// How much a view of a cause says.
typedef enum { RANK_KEPT, RANK_BOUNDED, RANK_EXPLAINED, RANK_UNDECIDED, RANK_ACCUSED } view_rank;

static view_rank rank_of(const cause *view) {
    if (cause_is_accused(view))
        return RANK_ACCUSED;
    if (view->undecided)
        return RANK_UNDECIDED;
    if (view->verdict == VERDICT_LATE || (cause_rose_within_run(view) && view->bounded_by))
        return RANK_EXPLAINED;
    return view->bounded_by ? RANK_BOUNDED : RANK_KEPT;
}

typedef struct {
    sweep *all;
    cause_list causes;
    index_map by_key;
    index_map accused_sites; // At the ends of runs. A remainder stands under its unseen site.
} views;

// Of two views of one cause, the one of higher rank stands, or the larger of two mere sizes. The
// searches between runs and within them may spell one holder's path in two ways.
static void take_view(views *own, const cause *view) {
    const inventory *table = view->table;
    size_t site = view->by == BY_REMAINDER ? table->total->unseen_site : view->main_site;
    size_t rival = table->at_run_ends ? NO_INDEX : index_map_find(&own->accused_sites, site);
    if (rival < own->causes.count && own->causes.items[rival].by == BY_NOTHING_SHARED &&
        cause_is_accused(view))
        own->causes.items[rival] = *view;
    if (!exceeds_tolerance(view->owner, view->bytes) || rival != NO_INDEX)
        return;
    size_t index = index_map_claim(&own->by_key, view->key, own->causes.count);
    ARRAY_EACH (cut, view->slices)
        if (table->at_run_ends && cause_is_accused(view))
            index_map_claim(&own->accused_sites, cut->site, index);
    if (index == own->causes.count) {
        *ARENA_APPEND(own->all->kept, own->causes) = *view;
        return;
    }
    cause *known = &own->causes.items[index];
    view_rank rank = rank_of(view);
    if (rank > rank_of(known) ||
        (rank == rank_of(known) && rank <= RANK_BOUNDED && view->bytes > known->bytes))
        *known = *view;
}

static void judge_inventory(views *own, inventory *table, bool unfreed_is_lost) {
    verdicts_give(table);
    if (unfreed_is_lost)
        leftovers_accuse_unfreed(table);
    bool has_risen = false;
    ARRAY_EACH (subject, table->causes) {
        bool rose = subject->rise.kind != TREND_FLAT;
        bool is_open = cause_is_accused(subject) || subject->undecided;
        // In a sweep, each run's own model and work rise and fall.
        bool is_excused =
            rose && subject->bounded_by &&
            (table->owner->ended.count < 2 ||
             (subject->keeper && subject->keeper->collection && !subject->keeper->model));
        has_risen |= is_open || rose;
        // Only the checkpoints saw the last run, if its memory went with main()'s variables.
        size_t index = index_map_find(&own->by_key, subject->key);
        cause *by_runs = index == NO_INDEX || !rose ? NULL : &own->causes.items[index];
        if (by_runs && by_runs->verdict == VERDICT_LEAK && by_runs->table->at_run_ends &&
            by_runs->known < table->owner->counted)
            by_runs->bytes = larger(by_runs->bytes, subject->bytes);
        // All that a run leaves is of interest, but most of what a job has at work is not.
        if (is_open || is_excused || (table->at_run_ends && subject->by != BY_REMAINDER))
            take_view(own, subject);
    }
    if (has_risen)
        *ARENA_APPEND(own->all->kept, own->all->report.accounts) = verdicts_account(table);
}

// With the sizes that the searches found, which leave out a step's temporaries.
static void list_largest(views *own, process *one, gauge *total) {
    inventory *table = inventory_at_checkpoints(one, total, false);
    ARRAY_SORT_BY(table->causes, searched_bytes, -1);
    size_t listed = 0;
    ARRAY_EACH (subject, table->causes) {
        subject->bytes = subject->searched_bytes;
        bool is_in_flight = subject->keeper && holder_is_temporary(subject->keeper);
        if (sweep_counts(own->all, table->memory) && !cause_is_garbage(subject) && !is_in_flight &&
            listed++ < LISTED_HOLDERS)
            take_view(own, subject);
    }
}

static void state_undecided(sweep *all, const cause *subject) {
    const char *rest =
        subject->table->is_of_device
            ? "came into use on a GPU where no hook saw it, and NVML does not say in which "
              "process, as happens in containers, under WSL2 and under MPS. Give the job the GPU "
              "to itself, and with Docker pass --pid=host."
        : !subject->table->at_run_ends
            ? "piled up in too few steps to tell a leak from memory that is set up once. Let the "
              "program run for longer."
        : subject->rise.kind != TREND_FLAT
            ? "is in a holder that grew, and this journal is too old to say whether the work grew "
              "with it. Run the sweep again."
            : "piled up in a process of 2 runs, too few to tell a leak from memory that is kept "
              "once. Run at least three in each process.";
    sweep_add_blind_spot(all, true, "%s %s", size_format(subject->bytes).text, rest);
}

void views_find(sweep *all, process *one, cause_list *found) {
    // Memory dies with its process, so one run of a larger sweep can harm no other. A test
    // that had a worker to itself will not always have.
    bool is_single = process_run_count(one) <= 1 && !process_runs_tests(one);
    bool is_part = is_single && (all->runs.count > 1 || one->whole_run != NO_INDEX);
    views own = {.all = all, .by_key.owner = all->kept, .accused_sites.owner = all->kept};
    for (memory_kind memory = 0; memory < MEMORY_KINDS && !is_part; memory++)
        judge_inventory(&own, inventory_at_run_ends(one, memory), false);
    ARRAY_EACH (total, one->gauges) {
        bool unfreed_is_lost = !one->header.python && one->exited && all->runs.count == 0 &&
                               total != process_gauge(one, MEMORY_CPU, 0);
        judge_inventory(&own, inventory_at_checkpoints(one, total, !unfreed_is_lost),
                        unfreed_is_lost);
        if (total->books.count && one->ended.count > 1)
            judge_inventory(&own, remainder_inventory(one, total, true), false);
        if (total->books.count)
            judge_inventory(&own, remainder_inventory(one, total, false), false);
    }
    bool is_healthy = true;
    ARRAY_EACH (subject, own.causes)
        is_healthy &= !cause_is_accused(subject) || !sweep_counts(all, cause_site(subject)->memory);
    ARRAY_EACH (total, one->gauges)
        if (is_healthy && is_single && !is_part)
            list_largest(&own, one, total);

    bool has_said_why = false;
    ARRAY_EACH (subject, own.causes) {
        if (subject->undecided && !has_said_why && sweep_counts(all, cause_site(subject)->memory)) {
            state_undecided(all, subject);
            has_said_why = true;
        }
        if (cause_site(subject)->part == BOOKS_OBJECTS)
            subject->table->total->accused_objects = subject->bytes;
        // A lone run whose leak is known is not searched at its end.
        bool is_nameless = is_single && !is_healthy && subject->by == BY_UNSEARCHED_STACK;
        if (subject->verdict != VERDICT_KEPT || !(is_part || is_nameless))
            *ARRAY_APPEND(*found) = *subject;
    }
}
