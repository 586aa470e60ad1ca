// Compares a report with an earlier one, its baseline.
#pragma once

#include "report/report.h"
#include "util/arena.h"

// Sets `since_baseline` in each finding, and `baseline` in the report, which then refers to `old`.
// Call it before the gate.
void baseline_compare(sweep_report *report, const sweep_report *old, arena *kept);

// Call it after the gate. A rate is known before a job's end, while a size may yet grow. So a pass
// that rests on an unfinished job's sizes becomes `unjudged`.
void baseline_check_pass(sweep_report *report, arena *kept);
