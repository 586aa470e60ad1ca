// Says of each failed request who had the GPU's memory then.
#pragma once

#include "judge/findings/sweep.h"

// The report's `out_of_memory`, oldest first.
void out_of_memory_list(sweep *all);
