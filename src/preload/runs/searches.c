#include "runs/searches.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "journal/writer.h"
#include "ledger/ledger.h"
#include "runs/checkpoints.h"
#include "runs/devices.h"
#include "runs/progress.h"
#include "runs/runs.h"
#include "runs/snapshot.h"
#include "support/blind_spots.h"
#include "support/per_process.h"
#include "support/settings.h"

// The first few searches all happen, as a cause may change while a sweep warms up. Then the gap
// between them doubles. Memory from a site that no search has met skips the wait, within a ration
// that a program with ever new stacks cannot abuse.
enum { EAGER_SEARCHES = 4, FREE_EARLY_SEARCHES = 8, SECONDS_PER_EARLY_SEARCH = 30 };

// In windows, and in doublings of that. Forty-four windows are the later half of the work.
enum { LASTING_AGE = 44, OLDEST_AGE = 8 };

enum { WELL_KNOWN_BLOCKS = 64, COSTLY_BLOCKS = 4096 };

// Under the boundary lock.
static PER_PROCESS struct {
    unsigned searches;
    unsigned early_searches;
    unsigned gap;
    unsigned skipped;
    double started;
    uint32_t searched_through; // Every run up to this one is RUN_SEARCHED.
} schedule;

static bool may_search_early(void) {
    double now = clock_seconds(CLOCK_MONOTONIC);
    if (schedule.started == 0)
        schedule.started = now;
    return schedule.early_searches <
           FREE_EARLY_SEARCHES + (now - schedule.started) / SECONDS_PER_EARLY_SEARCH;
}

static bool due_between_runs(void) {
    if (!checkpoints_can_afford_search() ||
        !settings_exceeds_tolerance(totals.unsearched_explained + totals.unsearched_unexplained))
        return false;
    if (schedule.skipped < schedule.gap) {
        schedule.skipped++;
        bool early =
            settings_exceeds_tolerance(totals.unsearched_unexplained) && may_search_early();
        schedule.early_searches += early;
        return early;
    }
    if (++schedule.searches >= EAGER_SEARCHES)
        schedule.gap = schedule.gap * 2 + 1;
    schedule.skipped = 0;
    return true;
}

static int64_t all_live_bytes(void) {
    int64_t bytes = ledger_live(MEMORY_CPU, 0) + ledger_live(MEMORY_PINNED, 0);
    for (int device = 0; device < ledger_device_count(); device++)
        bytes += ledger_live(MEMORY_DEVICE, device);
    return bytes;
}

typedef struct {
    int64_t known_blocks;
    int64_t known_bytes;
    int64_t other_bytes; // That may be growing.
} growth_census;

static void weigh_block(uint64_t address, table_value allocation, void *context) {
    (void)address;
    growth_census *found = context;
    const site *place = site_at(allocation.site);
    bool is_known = place->progress.searched >= WELL_KNOWN_BLOCKS;
    found->known_blocks += is_known;
    if (is_known || progress_may_be_growing(place))
        *(is_known ? &found->known_bytes : &found->other_bytes) += (int64_t)allocation.size;
}

// Each block costs a search several microseconds, and more of the same would tell it nothing new.
static bool would_only_repeat(void) {
    growth_census found = {0};
    for (ledger_layer layer = 0; layer < LAYER_COUNT; layer++)
        table_scan(ledger_table(layer), weigh_block, &found);
    return found.known_blocks >= COSTLY_BLOCKS && found.other_bytes <= found.known_bytes / 8;
}

// A single job's report lists its largest holders, while a sweep's leaves out its set-up.
static search_scope due_at_exit(void) {
    if (runs_begun() <= 1)
        return settings_exceeds_tolerance(all_live_bytes()) && !would_only_repeat()
                   ? SCOPE_EVERYTHING
                   : SCOPE_NOTHING;
    int64_t left = totals.ended_bytes[SIDE_CPU] +
                   larger(totals.ended_bytes[SIDE_GPU], ledger_live(MEMORY_PINNED, 0));
    return settings_exceeds_tolerance(left) ? SCOPE_SURVIVORS : SCOPE_NOTHING;
}

search_scope searches_due(bool at_exit) {
    state_lock();
    search_scope due = SCOPE_NOTHING;
    if (journal_started() && !state_is_finished() && snapshot_take())
        due = at_exit ? due_at_exit() : due_between_runs() ? SCOPE_SURVIVORS : SCOPE_NOTHING;
    state_unlock();
    return due;
}

typedef struct {
    search_scope scope; // SCOPE_NOTHING stands for all that `run` has.
    uint32_t run;
    live_block *blocks;
    size_t count;
    size_t capacity;
} block_list;

static bool is_wanted(const block_list *list, table_value allocation) {
    const site *place = site_at(allocation.site);
    const run *owner = state_begun_run(allocation.run);
    if (list->scope == SCOPE_RESERVE)
        return role_is(place->kind.role, POOL_BACKING) && place->kind.memory == MEMORY_DEVICE &&
               !kind_is_arena(place->kind);
    if (role_is(place->kind.role, POOL_BACKING | SELF_EXPLAINED))
        return false;
    switch (list->scope) {
    case SCOPE_SURVIVORS:
        return owner && owner->phase >= RUN_ENDED;
    case SCOPE_FULL_DEVICE:
        return place->kind.memory == MEMORY_DEVICE && place->kind.device == devices_last_full();
    case SCOPE_LASTING:
        return progress_may_be_growing(place) || ledger_age(allocation) >= LASTING_AGE;
    case SCOPE_EVERYTHING:
        return true;
    case SCOPE_NOTHING:
    case SCOPE_RESERVE:
        break;
    }
    return allocation.run == list->run;
}

// A search cuts each path where runs part ways. Within one run, ages stand in for them: a list that
// has items of several ages is what grows, and not each item.
static uint32_t run_and_age(const block_list *list, table_value allocation) {
    const site *place = site_at(allocation.site);
    bool by_age = (list->scope == SCOPE_LASTING || list->scope == SCOPE_EVERYTHING) &&
                  progress_may_be_growing(place);
    if (!by_age)
        return allocation.run;
    int doublings = 32 - __builtin_clz((unsigned)larger(ledger_age(allocation), 0) + 1);
    return allocation.run | (uint32_t)(OLDEST_AGE + 1 - smaller(doublings, OLDEST_AGE)) << RUN_BITS;
}

static void mark_explained(const block_list *list, site *place) {
    // The run about to begin may own memory from this site already, counted as unexplained.
    if (list->scope == SCOPE_SURVIVORS && !place->explained_in_run)
        place->explained_in_run = runs_begun() + 2;
    if (list->scope == SCOPE_SURVIVORS ||
        (list->scope == SCOPE_LASTING && progress_may_be_growing(place)))
        progress_note_search(place);
    place->progress.searched += list->scope == SCOPE_LASTING && progress_may_be_growing(place) &&
                                !progress_is_trifle(place);
}

static void list_block(uint64_t address, table_value allocation, void *context) {
    block_list *list = context;
    if (!is_wanted(list, allocation))
        return;
    if (list->count == list->capacity) {
        size_t capacity = list->capacity * 2 + 256;
        live_block *grown = realloc(list->blocks, capacity * sizeof *grown);
        if (!grown) {
            blind_spot_no_memory();
            return;
        }
        list->blocks = grown;
        list->capacity = capacity;
    }
    list->blocks[list->count++] =
        (live_block){address, allocation.size, run_and_age(list, allocation), allocation.site};
    mark_explained(list, site_at(allocation.site));
}

static void mark_runs_searched(void) {
    bool all_so_far = true;
    for (uint32_t number = schedule.searched_through + 1; number <= runs_begun(); number++) {
        run *earlier = state_begun_run(number);
        if (earlier->phase == RUN_ENDED)
            earlier->phase = RUN_SEARCHED;
        all_so_far &= earlier->phase == RUN_SEARCHED;
        schedule.searched_through += all_so_far;
    }
    totals.unsearched_explained = totals.unsearched_unexplained = 0;
}

live_block *searches_list_blocks(search_scope scope, size_t *count) {
    block_list list = {.scope = scope};
    state_lock();
    if (snapshot_take()) {
        for (ledger_layer layer = 0; layer < LAYER_COUNT; layer++)
            table_scan(ledger_table(layer), list_block, &list);
        if (scope == SCOPE_SURVIVORS)
            mark_runs_searched();
        journal_commit();
    }
    if (scope == SCOPE_LASTING)
        checkpoints_note_search();
    if (scope == SCOPE_LASTING || scope == SCOPE_SURVIVORS)
        checkpoints_time_search();
    state_unlock();
    *count = list.count;
    return list.blocks;
}

live_block *searches_list_run(uint32_t number, size_t *count) {
    block_list list = {.scope = SCOPE_NOTHING, .run = number};
    for (ledger_layer layer = 0; layer < LAYER_COUNT; layer++)
        table_scan(ledger_table(layer), list_block, &list);
    *count = list.count;
    return list.blocks;
}
