// What each process holds at the end of its journal, for `gpuleak why`. It reads the answers that
// the judge passes over, and borrows the judge's sites, holders and wording.
#pragma once

#include "judge/judge.h"
#include "report/present.h"

typedef struct present present;

// A process that has given no answer since `asked_us` is shown as of its last records.
present *present_new(sweep *all, int64_t asked_us);

// In place of judge_take_record.
bool present_take_record(present *self, const record *entry);

// Call once, after judge_report. The list lasts as long as that report.
present_list present_finish(present *self);
