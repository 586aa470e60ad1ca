// The calls that free what CUDA and its libraries make.
#pragma once

#include "report/report.h"
#include "util/arena.h"

// The finding's advice. For a native leak whose stack shows which call made it, that is followed by
// the call that frees it.
const char *freeing_advice(const report_finding *finding, arena *kept);
