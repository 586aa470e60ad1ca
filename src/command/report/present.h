// What `gpuleak why` shows of each process, beside the report on them all.
#pragma once

#include <stdio.h>

#include "report/report.h"

typedef struct {
    report_finding holder; // Its verdict is `kept`, or `cycle` for garbage.
    int64_t growth;        // Since the answer before. Zero if it did not grow.
    bool gathers;          // It is a collection or an autograd graph.
} present_holder;

typedef struct {
    int64_t pid;
    const char *command;
    int64_t rank;        // Or ABSENT.
    int64_t time_us;     // Of these amounts. Zero if there are none.
    int64_t before_us;   // Of the answer that `growth` is measured from, or zero.
    const char *problem; // Why its last search named nothing, or "".
    memory_kind memory;
    int64_t bytes;                // In use, of that kind.
    LIST(present_holder) holders; // Largest first.
    const char *silence;          // Set by the asker: why it gave no answer, or NULL.
} present_process;
typedef LIST(present_process) present_list;

void terminal_render_present(present_list processes, const sweep_report *report, int64_t now_us,
                             FILE *out);
