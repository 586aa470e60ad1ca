// The parts of the terminal report, which JUnit and GitHub show too, as plain text.
#pragma once

#include "report/layout.h"
#include "report/report.h"
#include "report/run_index.h"

// Starts a labelled row of a finding, and moves to the column of its value.
void terminal_label(layout *page, style look, const char *label);

// A whole row. Takes `value`, and writes nothing if that is empty.
void terminal_row(layout *page, const char *label, char *value);

// A line of its own, indented as a row's label is.
void terminal_note(layout *page, style look, const char *text);

// A row with a frame and its code.
void terminal_frame(layout *page, const char *label, const report_frame *frame);

// A size, aligned to the right of a column, and moves to the next column.
void terminal_size(layout *page, int64_t bytes);

// A line that says how many of `count` things were not shown, if any.
void terminal_rest(layout *page, int column, size_t count, size_t shown, const char *what);

// "weights 48 MiB, gradients 48 MiB". The caller frees it.
char *terminal_contents(content_list parts);

// The list of a job's largest holders, if it has any, and one entry of such a list.
void terminal_holders(layout *page, const sweep_report *report);
void terminal_holder(layout *page, const report_finding *holder, bool with_place);

// All other findings, and what could not be judged.
void terminal_findings(layout *page, const run_index *index);

// The rows of a finding's storing line and its advice.
void terminal_fix(layout *page, const report_finding *finding);

// A peak, and those of its rows that a failed request has too.
void terminal_peak(layout *page, const run_index *index, const report_peak *peak);
void terminal_in_use(layout *page, const sweep_report *report, const report_peak *peak);

// What only the baseline has.
void terminal_missing(layout *page, const sweep_report *report);

// The rows of a finding's holder chain, or of its cycle.
void terminal_chain(layout *page, const report_finding *finding);

// Each returns text that the caller frees.
char *terminal_report_text(const run_index *index);
char *terminal_finding_text(const run_index *index, const report_finding *finding);
char *terminal_peak_text(const run_index *index, const report_peak *peak);
char *terminal_out_of_memory_text(const run_index *index, const report_failure *event);
