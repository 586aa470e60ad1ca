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

// Whether it has too little for a search to read the source of its holder.
bool progress_is_trifle(const site *place);

// A search has seen the site, which may be growing.
void progress_note_search(site *place);

// Some of the total's sites that have allocated since the last call, and their number. The same
// work gives the same sites, so the judge can tell one loop's windows from another's.
size_t progress_take_busy(memory_kind memory, int device, int64_t sites[BUSY_SITES]);

typedef struct {
    int64_t passes; // Forward passes, of whole models.
    bool repeats;   // Some site does.
    bool model_repeats;
    // What is live from sites that repeat and grew in this snapshot: those that need no
    // further search, and the others.
    int64_t growing_explained;
    int64_t growing_unexplained;
} process_progress;

extern process_progress progress;
