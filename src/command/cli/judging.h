#pragma once

#include "journal/reader.h"
#include "judge/judge.h"

// The judge's questions about this machine, answered as it is now. The rest are defaults.
judge_settings judging_here(void);

// Gives the judge one journal's records.
journal_reading judging_read(const char *path, sweep *all, arena *kept);
