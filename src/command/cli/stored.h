// Reads the report of an earlier job, for --baseline.
#pragma once

#include "report/report.h"

// `path` is a report.json, or a folder as `gpuleak report` takes. Nothing there is changed. Free
// the result with report_free. On bad input, says why and returns NULL.
sweep_report *stored_report_read(const char *path);
