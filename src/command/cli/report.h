// Judges a sweep's journals, and writes and prints its reports.
#pragma once

#include "journal/folder.h"
#include "options/options.h"

typedef enum {
    MOMENT_ASKED,         // `gpuleak report`: prints to stdout.
    MOMENT_BOUNDARY,      // Only report.json and the metrics are brought up to date.
    MOMENT_PRINT,         // No file is written: see SERVICE_PRINT.
    MOMENT_OUT_OF_MEMORY, // Writes report.json, and prints the latest failure.
    MOMENT_GROWTH,        // The same, and the early warning: see SERVICE_WARN.
    MOMENT_EXIT,          // The first process is ending: silent if there is nothing to say.
    MOMENT_LAUNCH_ENDED,
} report_moment;

// Returns EXIT_PASS, EXIT_FAIL or EXIT_UNJUDGED, whether or not a gate was asked for. `loss`, if
// not NULL, says that records were lost.
int report_sweep(const options *given, report_moment moment, const char *loss);

// Whether the gate's options, and the files that they name, are good. If not, prints the cause.
bool report_check_rules(const options *given);

// What report.json would hold, but for the gate. Writes no file. The caller frees it.
char *report_as_json(const journal_set *journals);

// `gpuleak report`. Returns the exit code.
int report_main(char **words);
