// Says of a cause what holds it, where it came from, and by which fingerprints it is known.
#pragma once

#include "judge/findings/sweep.h"
#include "judge/inventory/causes.h"

// A finding of so many bytes, as yet without its runs and rates.
report_finding holders_describe(sweep *all, const cause *subject, int64_t bytes);

// The ranks whose processes have these causes, in order and once each.
void holders_add_ranks(report_finding *finding, sweep *all, const cause *causes, size_t count);
