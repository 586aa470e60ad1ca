// What this folder knows about each run, and the lock that guards it.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "records/format.h"

// Amounts are kept for both sides, since which one counts is known only once a GPU is used.
typedef enum { SIDE_CPU, SIDE_GPU, SIDES } side;

// A run goes from AHEAD to OPEN to ENDED to SEARCHED. It may own memory while still AHEAD.
typedef enum { RUN_AHEAD, RUN_OPEN, RUN_ENDED, RUN_SEARCHED } run_phase;

typedef struct run {
    _Atomic run_phase phase;   // Hooks read this and the next two without the lock.
    atomic_bool awaits_carry;  // Open, and has not yet allocated more than the tolerance.
    _Atomic int64_t allocated; // Counted only while it awaits its carry.
    uint32_t number;
    int64_t live_bytes[SIDES];
    int64_t live_count[SIDES];
    int64_t explained_bytes;   // Live bytes from sites that a search had met before this run.
    int64_t unexplained_bytes; // The rest, less workspaces.
    int64_t carried_bytes;
    int64_t peak_bytes;
    int64_t (*peaks)[MOST_DEVICES + 1]; // While open: each device's, then the CPU's.
    char *name;                         // Until it is announced.
    bool failed;
    bool out_of_memory;
    struct run *next; // In the list of open runs, and then of those yet to be announced.
} run;

// The boundary lock. Its holder never waits for the GIL, the loader or a framework, so a hook may
// take it whatever its caller holds.
void state_lock(void);
bool state_try_lock(void);
void state_unlock(void);

// Gives up after a second: at exit, the holder may be the thread that a signal interrupted.
bool state_lock_at_exit(void);

// Under the lock. NULL for set-up and RUN_UNKNOWN, and when there is no memory.
run *state_run(uint32_t number);

// Needs no lock, for a run that has begun.
run *state_begun_run(uint32_t number);

// Once the program's end has been recorded, nothing more is. Under the lock.
void state_finish(void);
bool state_is_finished(void);

side state_counted_side(void);
void state_after_fork(void);
