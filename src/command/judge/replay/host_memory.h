// The samples and splits of a process's host memory.
#pragma once

#include "judge/replay/process.h"

// False for a record that is out of place, or has a size that no machine has.
bool host_memory_take(process *one, const record *entry);
