// Chooses the advice, once the verdicts are known. A holder's remedies were worked out in the
// interpreter, which alone can read its source. What has no Python holder is advised on here.
#pragma once

#include "report/report.h"
#include "util/arena.h"

// NULL if there is none for that case.
const remedy *remedy_for(remedy_list remedies, const char *when);

// Sets each finding's advice, with its statements and edits, and the advice for each failure.
void advice_choose(sweep_report *report, arena *kept);

// The same for a holder that has not been judged: the remedy that is safe with any verdict.
void advice_without_verdict(report_finding *holder);
