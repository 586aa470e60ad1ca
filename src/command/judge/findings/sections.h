// Each of these fills in one section of the report, and has a file to itself.
#pragma once

#include "judge/findings/sweep.h"
#include "report/present.h"

// All processes' runs in the order they began, with ranks merged. It also fills in the sweep's
// runs, which the others need.
void sweep_runs_list(sweep *all);

// One for each cause, however many processes it shows in.
void findings_list(sweep *all);
void orphans_add(sweep *all);

// All that a process has on each GPU, in parts. It says where the driver's figure was missing.
void books_list(sweep *all);

// Who had the GPU's memory at each failed request, oldest first.
void out_of_memory_list(sweep *all);

// The blind spots that show only in the sweep as a whole.
void coverage_check(sweep *all);

// Those in host memory, of every process. It comes after all that reads the other findings.
void host_add(sweep *all);

// A process that has given no answer since `gpuleak why` asked is shown as of its last records.
present_list present_list_processes(sweep *all);
