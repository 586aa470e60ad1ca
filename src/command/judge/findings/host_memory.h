// Points out host memory that is not tensors, where it keeps rising. It is never judged.
#pragma once

#include "judge/findings/sweep.h"

void host_memory_check(sweep *all);
