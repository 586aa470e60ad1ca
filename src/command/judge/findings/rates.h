// How fast a cause grows, and when that fills its GPU.
#pragma once

#include "judge/findings/sweep.h"
#include "judge/inventory/causes.h"

// Sets a finding's rates within a run, and its forecasts. Those that cannot be told are ABSENT.
void rates_add(report_finding *finding, const sweep *all, const cause *subject);

// Where that is not what each run left: one buffer that is regrown, or a pool, which grows in
// lumps. Else zero.
int64_t rates_per_run(const cause *subject);
