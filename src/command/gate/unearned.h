// Takes back a pass that rests on sizes which may be too low.
#pragma once

#include "report/report.h"
#include "util/arena.h"

// Call it after the gate. Such a report becomes `unjudged`, with the reason.
void unearned_check(sweep_report *report, arena *kept);
