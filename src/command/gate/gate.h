// Decides a judged report's result, from the team's rules about what may fail a build.
#pragma once

#include <stdio.h>

#include "report/report.h"

typedef struct gate gate;

// `fail_on` is the value of --fail-on and `suppressions` a file's path; either may be NULL.
// On bad input, prints the cause with warn_user and returns NULL.
gate *gate_new(const char *fail_on, const char *suppressions);
void gate_free(gate *rules);

// Takes the checked value of --max-peak, or NULL. Returns false, having printed the cause, if
// --fail-on has `peak` and there is no baseline.
bool gate_set_peak(gate *rules, const char *max_peak, bool has_baseline);

// Sets the fields that report.h marks as the gate's. They last until the next call, or gate_free.
void gate_apply(gate *rules, sweep_report *report);

// Writes a suppression file that keeps the gate's own rules and covers every finding that gates.
void gate_write_suppressions(const gate *rules, const sweep_report *report, FILE *out);
