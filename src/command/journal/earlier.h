// Brings the files of earlier releases up to date as they are read, so that the rest of the command
// knows one format. What such a file never recorded cannot be made up here, and stays missing.
#pragma once

#include <cJSON.h>

#include "records/vocabulary.h"

void earlier_upgrade_record(record *entry);

// Of a report.json. `report` may be NULL, or any other JSON.
void earlier_upgrade_report(cJSON *report);
