// What each total held at its highest point, by site, and what became of that afterwards.
//
// A hook only appends to a ring, which is folded into the sums when it is full, when use is at a
// new high, or when the sums are read. Invariants:
//  1. One thread at a time appends to a ring: on a GPU the one that has PyTorch's allocator locked,
//     and on the CPU the first to allocate. Any other change is folded at once, behind what the
//     ring has, so the order of the two kinds is kept.
//  2. Only the holder of the tape's lock folds. It waits for nothing but malloc meanwhile.
//  3. A ring is folded before it wraps.
#pragma once

#include "ledger/sites.h"

typedef struct {
    int64_t bytes;
    int64_t time_us;
    int64_t step; // The first is 1.
    uint32_t run;
    uint32_t site;
    bool is_followed; // The rows' `freed_in_pass` and `freed_before_pass` are complete.
    bool is_sampled;

    int64_t events;      // Allocations and frees so far.
    int64_t reached_at;  // The events by the peak.
    int64_t risen_at;    // By its last notable rise.
    uint32_t opens_pass; // The last site before the latest backward pass, or zero.
    int64_t after_pass;  // The most that was in use as a backward pass ended.
    int64_t cleared;     // Gradients that lasted through the latest forward pass, and no longer.

    peak_row *rows; // One for each site that has allocated, and room for one more. Free them.
    size_t count;
} tape_view;

// `bytes` is negative for a free. Calls about one total that are `serialised` must not overlap.
void tape_add(unsigned gauge, uint64_t key, int64_t bytes, uint32_t site_id, bool serialised);

// After an allocation that may have set a peak. `in_use` is the ledger's figure.
void tape_note_high(unsigned gauge, int64_t in_use, uint32_t run);

// From now on, the total's order of events is only that of a census.
void tape_note_census(unsigned gauge);

// At the peak, or else `now`. False if the total has no tape, or it cannot be read.
bool tape_read(unsigned gauge, bool now, tape_view *view);

// Of the peak, without the cost of its rows.
int64_t tape_highest(unsigned gauge);

void tape_after_fork(void);
