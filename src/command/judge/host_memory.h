// Host memory that is not tensors. gpuleak cannot explain it, so it only says when it keeps rising.
#pragma once

#include "judge/model.h"

// Takes a process's anonymous resident size, at a checkpoint or at the end of a run.
void host_memory_note(process *one, int64_t anonymous, bool ends_run);

// Adds a blind spot for the process in which it rose most. That never changes the result.
void host_memory_check(sweep *all);
