// Reads report.json. One of an earlier release goes through earlier_upgrade_report first.
#pragma once

#include <cJSON.h>

#include "report/report.h"

// NULL unless `json` is a report of this format. A member that is missing, or of the wrong type,
// reads as empty. The result does not refer to `json`.
sweep_report *report_from_json(const cJSON *json);

// Only for a result of report_from_json, which may be NULL.
void report_free(sweep_report *report);
