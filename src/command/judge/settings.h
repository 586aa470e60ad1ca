// What the judge is told besides the records, since it reads no file, clock or process itself.
#pragma once

#include "base/identity.h"
#include "records/vocabulary.h"
#include "report/report.h"
#include "util/arena.h"

typedef struct {
    const char *name;
    int64_t tolerance;        // Negative for the one that the journals were made with.
    const char *run_function; // Or NULL. The journals have it too, if there are any.
    bool first_has_ended;     // The sweep is over, though its first process waits for the report.
    int64_t asked_us;         // When `gpuleak why` put its question. Zero for a report.

    // What the code at a return address is called, innermost first.
    frame_list (*name_native_frame)(const frame_record *frame, arena *kept);
    // Whether the process of a journal that has no end is still at work.
    bool (*is_running)(identity who);
    // What nvidia-smi calls the GPU with this UUID. May be NULL.
    smi_number (*number_gpu)(const char *uuid);
} judge_settings;
