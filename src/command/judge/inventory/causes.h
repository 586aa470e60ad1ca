// A cause is one process's memory under one holder, or from one stack where no holder is known.
#pragma once

#include "judge/replay/process.h"
#include "judge/replay/workspaces.h"
#include "judge/thresholds.h"

typedef enum {
    BY_HOLDER,
    BY_WORKSPACE,
    BY_REMAINDER,        // No hook saw it: see remainder.h.
    BY_NATIVE_STACK,     // No Python object explains it.
    BY_UNSEARCHED_STACK, // Python may hold it, but no search has seen it.
    BY_SHARED_PATH,      // These three are joined from pieces: see verdicts/joins.h.
    BY_SHARED_LINE,
    BY_NOTHING_SHARED,
} grouping;

// Its moments are those of the cause's inventory.
typedef struct {
    trend_kind kind;
    int rises;        // In how many eighths of its span.
    int64_t base;     // The bytes that it began from.
    size_t first;     // The last moment before it had got under way,
    size_t middle;    // the first with half of it,
    size_t last;      // the first with nearly all,
    size_t end;       // and the last at which its clock moved.
    bool accumulates; // It has ever more allocations, and not only larger ones.
    bool loop_ended;  // The program went on to other work.
} rise;

typedef struct cause {
    const struct inventory *table;
    process *owner;
    uint64_t key; // The same for the same cause in another process.
    grouping by;
    const holder_record *keeper;     // With BY_HOLDER, and the largest piece's if it is joined.
    const workspace_kind *workspace; // With BY_WORKSPACE and BY_REMAINDER.
    size_t main_site;                // The one with the most bytes.
    slice_list slices;
    size_t known;           // At how many moments, from the first.
    int64_t searched_bytes; // What the searches found of it, and when the last of them did.
    int64_t searched_us;
    bool repeats;               // The program keeps coming back to its sites.
    bool turns_over;            // It lets go of memory as well.
    ARRAY(struct cause) pieces; // What it was joined from, largest first.
    size_t shared_steps;        // With BY_SHARED_PATH.

    // The rest is set by the judge.
    verdict verdict;
    rise rise;
    int64_t bytes;
    int64_t covered;        // The level up to which an excuse covers its rise.
    const char *bounded_by; // That excuse, if it covers all and is worth telling.
    bool undecided;         // It has risen, but too seldom to tell, or perhaps in another process.
    bool out_of_memory;     // It was live when the GPU ran out.
} cause;

typedef ARRAY(cause) cause_list;

// One total, or one kind of memory, at a series of moments: each slice of it is in one cause.
typedef struct inventory {
    process *owner;
    arena *kept; // It has the arrays of the inventory and of its causes.
    memory_kind memory;
    gauge *total;      // NULL where it has all GPUs.
    bool at_run_ends;  // A moment for each ended run, with what the ended runs had left by then.
    bool is_of_device; // Its figures include other processes' memory.
    bool is_beside_lost_tensors; // Of host memory, in a job whose CPU tensors are accused.
    int64_t tolerance;
    moment_list moments;
    size_t until_full; // How many moments there were until the GPU first ran out. Else zero.
    cause_list causes;
    index_map by_key;
} inventory;

// The cause of this site's memory under this holder, which may be NO_INDEX. Valid until the next
// call. With `apart`, what does not repeat is a cause of its own.
cause *causes_claim(inventory *table, size_t site, size_t holder, bool apart);

// Whether such memory is in use. A cache's slot is only if a search has found its holder.
bool causes_is_in_use(const process *one, size_t site, size_t holder);

// The bytes, or else the counts, at each moment of the inventory. For the caller to free.
int64_t *slices_add_up(const inventory *table, slice_list slices, bool counts);

// What it adds to the change in a level between two moments.
static inline int64_t slice_growth(const slice *cut, size_t from, size_t to) {
    return cut->bytes * ((cut->from <= to && to < cut->to) - (cut->from <= from && from < cut->to));
}

static inline int64_t *cause_bytes(const cause *subject) {
    return slices_add_up(subject->table, subject->slices, false);
}

static inline int64_t *cause_counts(const cause *subject) {
    return slices_add_up(subject->table, subject->slices, true);
}

static inline const alloc_site *cause_site(const cause *subject) {
    return &subject->owner->sites.items[subject->main_site];
}

static inline const moment *cause_moment(const cause *subject, size_t index) {
    return &subject->table->moments.items[index];
}

static inline int64_t cause_reading(const cause *subject, size_t index, progress_clock clock) {
    return cause_moment(subject, index)->clocks[clock];
}

static inline bool cause_is_garbage(const cause *subject) {
    return subject->keeper && subject->keeper->garbage;
}

// Whether it is this kind of memory, which needs no search to be named.
static inline bool cause_is(const cause *subject, holder_kind kind) {
    return subject->workspace && subject->workspace->holder == kind;
}

static inline bool cause_is_accused(const cause *subject) {
    return subject->verdict >= VERDICT_CYCLE;
}

// Whether its rise lies across enough runs to be judged by them.
static inline bool cause_spans_runs(const cause *subject) {
    size_t first = cause_moment(subject, subject->rise.first)->runs_begun;
    return cause_moment(subject, subject->rise.end)->runs_begun - first + 1 >= FEWEST_JUDGED_RUNS &&
           cause_moment(subject, subject->rise.last)->runs_begun > first;
}

static inline bool cause_rose_within_run(const cause *subject) {
    return !subject->table->at_run_ends &&
           (subject->rise.kind != TREND_FLAT || subject->verdict == VERDICT_CYCLE);
}
