// Advice to switch on PyTorch's expandable segments, which keeps the job's other settings.
#pragma once

#include "report/report.h"
#include "util/arena.h"

// A sentence to append, with its space. Empty if they are on, or the allocator has none.
const char *expandable_advice(const report_failure *event, arena *kept);
