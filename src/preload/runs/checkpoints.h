// Checkpoints, runs or no runs. Each kind of memory, on each device, has windows of allocations
// that lengthen with its age, and that end early as memory climbs or the program goes on to new
// code. The end of one journals its floor and a snapshot. If memory grows, it asks for a search,
// and later for the early warning.
#pragma once

#include "ledger/sites.h"

// From a hook whose allocation, of this site and size, has ended a window. Those are zero if no one
// allocation did. It waits for no other thread.
void checkpoints_end_window(memory_kind memory, int device, uint32_t place, uint64_t size);

// A graph's launch is work, and stands for a pass of a model, though it allocates nothing.
void checkpoints_count_replay(int device);

// These three under the boundary lock.
void checkpoints_note_search(void);

// Searches in mid-run and between runs share a budget, which grows with the job's own time.
void checkpoints_time_search(void);
bool checkpoints_can_afford_search(void);

// What the latest search found is excused only while its forward pass lasts, so if memory goes on
// rising there must be another.
void checkpoints_note_unfinished_pass(void);

// Journals a cap on what this process may use of a GPU.
void checkpoints_note_limit(int device, int64_t bytes);
