// This folder has all that the command knows of earlier releases. Here, their files are brought up
// to date as they are read, so that the rest knows one format. replayed.h has what takes the judge.
#pragma once

#include <cJSON.h>

#include "records/vocabulary.h"

void earlier_upgrade_record(record *entry);

// Of a report.json. `report` may be NULL, or any other JSON.
void earlier_upgrade_report(cJSON *report);
