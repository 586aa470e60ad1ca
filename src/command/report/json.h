// The report as JSON: report.json, and the data of the page.
#pragma once

#include "report/json_writer.h"
#include "report/report.h"
#include "report/run_index.h"

// What an output adds to the objects of report.json. Each function writes members of the open one.
typedef struct {
    const run_index *index;
    void (*add_to_report)(json_writer *json, const sweep_report *report);
    void (*add_to_finding)(json_writer *json, const sweep_report *report,
                           const report_finding *finding);
    void (*add_to_failure)(json_writer *json, const run_index *index, const report_failure *event);
    void (*add_to_peak)(json_writer *json, const run_index *index, const report_peak *peak);
    void (*add_to_frame)(json_writer *json, const report_frame *frame);
    void (*replace_outlived)(json_writer *json, const report_run *run);
} json_additions;

// `more` is NULL, or has every member set.
void json_write_report(json_writer *json, const sweep_report *report, const json_additions *more);
