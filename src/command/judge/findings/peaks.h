// The report's peaks, and the same view of a failed request. Both need the findings first.
#pragma once

#include "judge/findings/sweep.h"

void peaks_list(sweep *all);
report_peak peaks_describe_failure(sweep *all, process *one, const memory_failure *failure);
