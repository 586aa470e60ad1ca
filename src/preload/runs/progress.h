// Follows each site from snapshot to snapshot: whether the program comes back to it, whether its
// live memory grows, and whether its requests do. All under the boundary lock.
#pragma once

#include "ledger/sites.h"
#include "ledger/tally.h"

// With each snapshot.
void progress_update(const tally *sums);

// Whether the site has just asked for more than ever before.
bool progress_was_enlarged(const change *delta);

// Whether its live memory has set a few new highs since it last fell back.
bool progress_may_be_growing(const site *place);

typedef struct {
    int64_t passes; // Rises with each forward pass.
    bool repeats;   // Some site does.
    bool model_repeats;
    // What is live from sites that repeat and grew in this snapshot: those that a search has seen
    // growing, and the others.
    int64_t growing_explained;
    int64_t growing_unexplained;
    int64_t growing_blocks; // Of both.
} process_progress;

extern process_progress progress;
