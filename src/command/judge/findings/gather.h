// Works out the sweep's runs from those of its processes: ranks are merged, and a process that is
// itself a run takes in its only run, or stands above its several.
#pragma once

#include "judge/findings/sweep.h"

// Fills in the sweep's runs in the order they began, and every index that points to one.
void gather_runs(sweep *all);

// The index of the run that the process as a whole is, or is part of; else NO_INDEX.
size_t gather_run_of(const sweep *all, const member *one);
