// Opens and closes runs, and says which run an allocation belongs to. Runs may overlap but do not
// nest: the Python agent settles which of several nested boundaries is the run.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ledger/sites.h"

// Opens a run for this thread and returns its number, or zero if runs are not being recorded.
uint32_t runs_begin(void);

// Names a run that no agent labels.
void runs_label(uint32_t number, const char *tool, const char *name);

// Sets the name used on stderr, and journals `line`: a "label" record, as one line of JSON.
void runs_relabel(uint32_t number, const char *name, const char *line);

// After a soft end the user's locals are still alive, so the run is announced only when the next
// one begins. Does nothing if the run is not open.
void runs_end(uint32_t number, bool failed, bool soft);

// Makes this thread's allocations belong to an open run that another thread began.
void runs_join(uint32_t number);

// This thread's open run, else the only open one, else zero.
uint32_t runs_open_here(bool own_only);

// While it is on, what any thread allocates is set-up. Returns whether it was on.
bool runs_set_up(bool on);

// The run that an allocation by this thread belongs to.
uint32_t runs_owner(void);

// Hooks report each allocation: the one that takes a run past the tolerance marks its carry.
void runs_count_allocation(uint32_t number, const site_kind *kind, uint64_t size);

// Records the run's carry now, unless it has been. Under the boundary lock, after a snapshot.
void runs_mark_carry(uint32_t number, bool writable);

// What earlier runs carried into this one, or hold now if it has allocated little so far.
int64_t runs_carried_bytes(uint32_t number);

// How far use has risen at most since the last call, on the GPU where it rose most. If it rose on
// none, in CPU tensors. Call it within a run.
int64_t runs_take_rise(void);

// How many runs have begun. Under the boundary lock.
uint32_t runs_begun(void);

// Journals one line of JSON, after a snapshot.
void runs_note(const char *line);

// Ends open runs and records what is live as the program ends. Only the first call counts.
void runs_finish(bool failed);

void runs_after_fork(void);
