// A pure function from journals to a report: it reads no file, clock or process. Give it each
// journal's records, then ask for the report.
//
//     journals → replay → inventory → verdicts → findings → report
//
// Each of those four folders uses only the ones before it.
#pragma once

#include "judge/settings.h"
#include "report/present.h"

typedef struct sweep sweep;

// `kept` must hold the texts of the records to come. All that the judge makes is freed with it.
sweep *judge_new(judge_settings settings, arena *kept);

// A header starts the next journal. False if the record makes no sense there.
bool judge_take_record(sweep *all, const record *entry);

// Whether the latest journal's process is still at work, and so may be part-way through a line.
bool judge_latest_is_running(const sweep *all);

// Whether some process has had the early warning printed for this finding.
bool judge_has_warned_of(const sweep *all, uint64_t fingerprint);

// A sentence that says what is missing from the records.
void judge_add_blind_spot(sweep *all, const char *text, bool unjudged);

// Call once. The gate has yet to decide on it.
sweep_report *judge_report(sweep *all);

// What each process holds now, for `gpuleak why`. Call once, after judge_report.
present_list judge_present(sweep *all);
