// Compares a report with an earlier one, its baseline.
#pragma once

#include "report/report.h"
#include "util/arena.h"

// Sets `since_baseline` in each finding, and `baseline` in the report, which then refers to `old`.
// Call it before the gate.
void baseline_compare(sweep_report *report, const sweep_report *old, arena *kept);

// Its part that sets each peak's `change`, and what was added to it.
void baseline_compare_peaks(sweep_report *report, const sweep_report *baseline, arena *kept);
