// Each output is a function of the gated report alone.
#pragma once

#include <stdio.h>

#include "report/report.h"

// Wraps to the terminal's width. Colour only if `out` is a terminal and NO_COLOR is unset.
void terminal_render(const sweep_report *report, FILE *out);

// One entry of the report's `out_of_memory`, on its own: printed the moment it happens.
void terminal_render_out_of_memory(const sweep_report *report, const report_failure *event,
                                   FILE *out);

void json_render(const sweep_report *report, FILE *out);
void html_render(const sweep_report *report, FILE *out);
void junit_render(const sweep_report *report, FILE *out);
void metrics_render(const sweep_report *report, FILE *out);

// The edits of the findings that are not suppressed, and of what is avoidable at the peaks, as a
// diff of files under the current folder.
void patch_render(const sweep_report *report, FILE *out);

// Workflow commands that annotate the user's lines, and the Markdown of a step summary.
void github_render_annotations(const sweep_report *report, FILE *out);
void github_render_summary(const sweep_report *report, FILE *out);
