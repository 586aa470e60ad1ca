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

// Members that findings and peaks share.
void json_write_if_known(json_writer *json, const char *name, int64_t value);
void json_write_points(json_writer *json, const char *name, point_list points,
                       void (*write_at)(json_writer *, const char *, int64_t));
void json_write_stack(json_writer *json, const char *name, frame_list frames,
                      const json_additions *more);
void json_write_contents(json_writer *json, content_list contents);
void json_write_held_by(json_writer *json, holder_path path);
void json_write_fix(json_writer *json, const report_finding *finding);

void json_write_peak(json_writer *json, const char *name, const report_peak *peak, bool with_pieces,
                     const json_additions *more);

// A finding's `aliases` and `baseline`, and the report's `baseline`, where there are any.
void json_write_change(json_writer *json, const report_finding *finding);
void json_write_baseline(json_writer *json, const sweep_report *report);

// `more` is NULL, or has every member set.
void json_write_report(json_writer *json, const sweep_report *report, const json_additions *more);
