// A cause is one process's memory under one holder, or from one stack where no holder is known.
#pragma once

#include "judge/model.h"
#include "judge/workspaces.h"

typedef enum {
    BY_HOLDER,
    BY_WORKSPACE,
    BY_REMAINDER,        // No hook saw it: see remainder.h.
    BY_NATIVE_STACK,     // No Python object explains it.
    BY_UNSEARCHED_STACK, // Python may hold it, but no search has seen it.
    BY_SHARED_PATH,      // These three are joined from pieces: see joins.h.
    BY_SHARED_LINE,
    BY_NOTHING_SHARED,
} grouping;

typedef struct {
    size_t site;
    double part; // How much of the site's memory is the cause's.
} site_part;

typedef struct cause {
    process *owner;
    uint64_t key; // The same for the same cause in another process.
    grouping by;
    const holder_record *keeper;     // With BY_HOLDER, and the largest piece's if it is joined.
    const workspace_kind *workspace; // With BY_WORKSPACE and BY_REMAINDER.
    size_t main_site;                // The one with the most bytes.
    slice_list slices;               // Its memory, if it is followed across runs.
    ARRAY(site_part) sites;          // Or if it is followed through the checkpoints.
    ARRAY(struct cause) pieces;      // What it was joined from, largest first and without memory.
    size_t shared_steps;             // With BY_SHARED_PATH.

    verdict verdict;
    trend trend;
    const char *bounded_by;
    bool turns_over;    // It has let go of some of what it had.
    bool undecided;     // It has risen, but too seldom to tell.
    bool out_of_memory; // It was live when the GPU ran out.
    int64_t bytes;
    int64_t growth_per_run; // Where that is not what each run left. Else zero.
    bool within_run;        // It rose between the next two checkpoints, or entries of the books.
    size_t first_checkpoint;
    size_t last_checkpoint;
} cause;

typedef ARRAY(cause) cause_list;

// Gives a cause its verdict and its size.
typedef void cause_judge(sweep *all, cause *subject);

typedef struct {
    process *owner;
    cause_list causes;
    index_map by_key;
    uint64_t *stacks; // By site, as they are needed.
} cause_set;

// The cause of this site's memory under this holder, which may be NO_INDEX. Valid until the next
// call.
cause *causes_claim(cause_set *set, size_t site, size_t holder);

// Whether such memory is in use. A cache's slot is only if a search has found its holder.
bool causes_is_in_use(const process *one, size_t site, size_t holder);

// Frees all but the causes.
cause_list causes_finish(cause_set *set);

void causes_free(cause *subject);

static inline const alloc_site *cause_site(const cause *subject) {
    return &subject->owner->sites.items[subject->main_site];
}

static inline bool cause_is_garbage(const cause *subject) {
    return subject->keeper && subject->keeper->garbage;
}

static inline bool cause_is_accused(const cause *subject) {
    return subject->verdict >= VERDICT_CYCLE;
}
