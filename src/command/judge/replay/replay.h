// Checks each journal record and applies it to its process.
#pragma once

#include "judge/replay/process.h"

process *replay_new_process(const process_record *header, const judge_settings *settings,
                            arena *kept);

// False if the record is invalid. Unknown types are skipped: later releases may add some.
bool replay_record(process *one, const record *entry);

// After the last record.
void replay_finish(process *one);
