#pragma once

#include "judge/judge.h"

// The judge's questions about this machine, answered as it is now. The rest are defaults.
judge_settings judging_here(void);
