// Follows each total and each site through the checkpoints, whatever the runs.
#pragma once

#include "judge/replay/process.h"

void levels_change(process *one, size_t site, int64_t count, int64_t bytes);

// False if it goes back on an earlier one.
bool levels_add_checkpoint(process *one, gauge *total, const checkpoint_record *told);

// The process's progress so far, with the work of all its totals together.
moment levels_progress(const process *one);
