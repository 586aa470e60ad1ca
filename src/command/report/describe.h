// The phrases that all outputs share. Each `char *` result is the caller's to free, and may hold
// users' text unescaped.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "report/report.h"
#include "report/run_index.h"

// Collects what is written to `out`.
typedef struct {
    FILE *out;
    char *text;
    size_t size;
} phrase;

FILE *phrase_begin(phrase *words);
char *phrase_end(phrase *words);

// Takes `text`, and writes it between the two others. Returns false, writing nothing, if it is "".
bool phrase_add(FILE *out, const char *before, char *text, const char *after);

const char *describe_plural(size_t count);

// "PASS", "FAIL" or "UNJUDGED". A job that passed, but ran out of memory, is "OUT OF MEMORY".
const char *describe_result(const sweep_report *report);

// "6 runs, 1 leak. At this rate run 11 exhausts GPU 0."
char *describe_headline(const sweep_report *report);

// "measured after 3 seconds", of a holder that is listed. Or "".
char *describe_measured(const report_finding *holder);

// Of those that gate. NULL if none does.
const report_finding *describe_largest_leak(const sweep_report *report);

// One printable line about that leak, for while the job runs, or NULL.
char *describe_early_warning(const sweep_report *report);

// How runs were found, when there are several and some were guessed. Otherwise "".
char *describe_inference(const sweep_report *report);

// "+1.21 GiB per run, 7.26 GiB in all, GPU 0"
char *describe_amount(const sweep_report *report, const report_finding *finding);

// "GPU 0, ranks 0, 1"
char *describe_place(const report_finding *finding);

// "+3 MiB per step". "" if the leak's rate is not known.
char *describe_rate(const report_finding *leak);

// The same for all leaks together that grow within a run, in the report's kind of memory.
char *describe_total_rate(const sweep_report *report);

// "14 minutes"
char *describe_duration(int64_t seconds);

// "GPU 0 is full in about 14 minutes." "" if the finding has no forecast.
char *describe_forecast(const report_finding *finding);

// Whether that forecast is a time. A leak from run to run is forecast in runs, where it can be.
bool describe_forecasts_time(const report_finding *finding);

// The finding whose forecast comes first, times before runs. NULL if none has one, or if memory
// has run out already.
const report_finding *describe_soonest_forecast(const sweep_report *report);

// Whether it is garbage that the collector frees, and that did not pile up.
bool describe_lingered(const report_finding *finding);

// Whether it is just one of a job's largest holders: memory in use, with nothing against it.
bool describe_is_plain_holder(const sweep_report *report, const report_finding *finding);

// "new", "grown", "known" or "shrunk". "" without a baseline, and for memory that is merely kept.
const char *describe_change_label(const report_finding *finding);

// What the baseline had: "8 MiB per run, and now 32 MiB". "" if it had nothing.
char *describe_change(const report_finding *finding);

// "Since the baseline: 1 new, 2 gone." "" without one.
char *describe_comparison(const sweep_report *report);

// The size of what only the baseline has.
char *describe_missing_amount(const report_missing *old);

// Whether it is a library's workspace with nothing against it. The books stand for those.
bool describe_is_in_books(const report_finding *finding);

// "cache"
const char *describe_books_part(books_part part);

// "GPU 0, 2.59 GiB: tensors 1.78 GiB, cache 42 MiB, libraries 193 MiB, CUDA itself 590 MiB"
char *describe_books(const report_books *books);

// Why a suppression does or does not cover the finding. "" if none names it.
char *describe_suppression(const report_finding *finding);

// "GPU 0 (16 GiB) had no room for 2 GiB in run warm-sweep-6"
char *describe_out_of_memory(const run_index *index, const report_failure *event);

// "14.3 GiB of 80 GiB, GPU 0, in step 2", and its "GPU 0".
char *describe_peak(const run_index *index, const report_peak *peak);
char *describe_peak_place(const report_peak *peak);

// Each is "" where it does not apply: "2 GiB over --max-peak 12 GiB", "7 GiB, and now 7 GiB more
// (+100%)", and "for about 6 times this batch".
char *describe_peak_budget(const sweep_report *report, const report_peak *peak);
char *describe_peak_change(const report_peak *peak);
char *describe_room(const report_peak *peak);

// The one to show: the highest that gates, or has grown, or else is no trifle. May be NULL.
const report_peak *describe_leading_peak(const sweep_report *report);

// For the headline: that it is over its budget, or has changed. Or "".
char *describe_peak_verdict(const sweep_report *report);

// Its holder, or else its kind and line. What has grown has its line beside its holder too.
char *describe_piece(const report_piece *piece);
char *describe_added(const report_piece *piece);

// Whether it is more than a trifle.
bool describe_is_worth_saving(const sweep_report *report, const report_peak *peak,
                              const report_avoidable *item);

// A finding that has only the item's fix, for what shows fixes.
report_finding describe_as_finding(const report_avoidable *item);

// The finding whose edits include all of the item's, or NULL.
const report_finding *describe_same_fix(const sweep_report *report, const report_avoidable *item);

// Whether the step continues an expression, as ".optimizer" and "[*]" do.
bool describe_step_continues(const path_step *step);

// Whether the steps say more than that the holder is unknown, or is native code.
bool describe_names_holder(holder_path steps);

// "__main__.results[*].optimizer → AdamW"
char *describe_holder(holder_path steps);

// For one of `also_held_by`, which may go round a cycle and so have no root.
bool describe_is_cycle(holder_path steps);
char *describe_second_holder(holder_path steps);

// "train.py:41 in train", without the folders that tell the reader nothing.
char *describe_frame(const report_frame *frame);
char *describe_library_line(const library_line *place); // With its package and version.

// The innermost frame of the user's own code, or else the innermost. NULL for an empty stack.
const report_frame *describe_own_frame(frame_list frames);

// Its holder. Findings without one differ only in where they were allocated, so then that.
char *describe_label(const report_finding *finding);

// The first few of these runs by name: "a, b, c and 7 more".
char *describe_runs(const run_index *index, text_list ids);
