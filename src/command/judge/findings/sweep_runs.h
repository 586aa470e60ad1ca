// The report's `runs`: all processes' runs in the order they began, with ranks merged.
#pragma once

#include "judge/findings/sweep.h"

// Also fills in the sweep's runs, and each process's run's place among them.
void sweep_runs_list(sweep *all);
