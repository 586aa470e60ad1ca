// Works out the sweep's runs from those of its processes: ranks are merged, and a process that is
// itself a run takes in its only run, or stands above its several.
#pragma once

#include "judge/findings/sweep.h"

// Fills in the sweep's runs in the order they began, and every index that points to one.
void gather_runs(sweep *all);

// The index of the run that the process as a whole is, or is part of; else NO_INDEX.
size_t gather_run_of(const sweep *all, const member *one);

// How often each key has been seen. Empty when zeroed.
typedef struct {
    index_map by_key;
    index_list counts;
} key_counts;

// Returns the key's count, this time included.
size_t key_counts_add(key_counts *uses, uint64_t key);
void key_counts_free(key_counts *uses);
