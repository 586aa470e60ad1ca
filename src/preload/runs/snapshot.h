// Brings the journal and the runs' totals up to date with the ledger. All under the boundary lock.
#pragma once

#include "ledger/sites.h"
#include "runs/state.h"

// Opens the journal if need be, and queues what has changed since the last snapshot. False when
// there is no journal to add to; the totals are updated all the same.
bool snapshot_take(void);

// Queues the site and its frames, unless this journal has them.
void snapshot_describe_site(site *place);

// Moves a run's memory into the totals of ended runs.
void snapshot_count_ended(const run *ended);

typedef struct {
    int64_t ended_bytes[SIDES];   // Live memory of ended runs.
    int64_t unsearched_explained; // Live memory of ended runs that no search has seen.
    int64_t unsearched_unexplained;
    int64_t handed_out[ALLOCATOR_COUNT][MOST_GAUGES];
} snapshot_totals;

extern snapshot_totals totals;
