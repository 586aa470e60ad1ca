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
#include "ledger/threads.h"
#include "stack/backward.h"

enum { TAPE_FREED = 1, TAPE_IN_PASS = 2, TAPE_FLAG_BITS = 2, TAPE_RING_BYTES = 16 << 10 };

typedef struct {
    uint64_t key_and_flags;
    uint64_t size_and_site;
} tape_event;

// Where a ring's next event goes, or NULL at first. The caller keeps it beside the rest of what a
// hook touches. A ring is aligned to its size.
typedef _Atomic(tape_event *) tape_cursor;

extern _Atomic(const thread_record *) tape_cpu_thread;

typedef struct {
    int64_t bytes;
    int64_t time_us;
    int64_t step; // The first is 1.
    uint32_t run;
    uint32_t site;
    bool is_followed; // The rows' `freed_in_pass` and `freed_before_pass` are complete.
    bool is_sampled;
    bool is_partial; // See TAPE_NEWS.

    int64_t events;      // Allocations and frees so far.
    int64_t reached_at;  // The events by the peak.
    int64_t risen_at;    // By its last notable rise.
    uint32_t opens_pass; // The last site before the latest backward pass, or zero.
    int64_t after_pass;  // The most that was in use as a backward pass ended.
    int64_t cleared;     // Gradients that lasted through the latest forward pass, and no longer.

    peak_row *rows; // One for each site that has allocated, and room for one more. Free them.
    size_t count;
} tape_view;

void tape_add_at_once(unsigned gauge, tape_cursor *cursor, tape_event next);
void tape_wrap(unsigned gauge);

// `bytes` is negative for a free. Calls about one total that are `serialised` must not overlap.
static inline void tape_add(unsigned gauge, tape_cursor *cursor, uint64_t key, int64_t bytes,
                            uint32_t site_id, bool serialised) {
    tape_event next = {key << TAPE_FLAG_BITS | (backward_is_running() ? TAPE_IN_PASS : 0) |
                           (bytes < 0),
                       (uint64_t)(bytes < 0 ? -bytes : bytes) << SITE_ID_BITS | site_id};
    serialised =
        serialised || (gauge == MEMORY_CPU && this_thread && this_thread == tape_cpu_thread);
    // Acquire: pairs with the store that starts the ring.
    tape_event *slot = atomic_load_explicit(cursor, memory_order_acquire);
    if (RARELY(!serialised || !slot)) {
        tape_add_at_once(gauge, cursor, next);
        return;
    }
    *slot++ = next;
    // Release: whoever folds the ring sees the whole event.
    atomic_store_explicit(cursor, slot, memory_order_release);
    if (RARELY((uintptr_t)slot % TAPE_RING_BYTES == 0))
        tape_wrap(gauge);
}

// After an allocation that may have set a peak. `in_use` is the ledger's figure.
void tape_note_high(unsigned gauge, int64_t in_use, uint32_t run);

// From now on, the total's order of events is only that of a census.
void tape_note_census(unsigned gauge);

// TAPE_NEWS is TAPE_PEAK, but if the same peak had been followed by the last such reading, it has
// rows only for the sites that have allocated or freed since. A test suite has thousands of others.
typedef enum { TAPE_PEAK, TAPE_NOW, TAPE_NEWS } tape_reading;

// False if the total has no tape, or it cannot be read.
bool tape_read(unsigned gauge, tape_reading reading, tape_view *view);

// Of the peak, without the cost of its rows.
int64_t tape_highest(unsigned gauge);

// The caller clears the cursors.
void tape_after_fork(void);
