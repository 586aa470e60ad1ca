// What the journal says of each total's peak, and of what was in use at a failed request.
#pragma once

#include "judge/replay/process.h"

// Each is false for a record that makes no sense.
bool profiles_add_rows(process *one, gauge *total, const peak_record *told);
bool profiles_note(process *one, const record *entry);
