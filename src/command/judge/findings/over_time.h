// Memory against the time of day, for the page: at evenly spaced moments from the sweep's start to
// its last checkpoint. Empty for journals that have no checkpoints.
#pragma once

#include "judge/findings/sweep.h"
#include "judge/inventory/causes.h"

point_list over_time_of_total(sweep *all);

// Of these causes together.
point_list over_time_of_causes(sweep *all, const cause *causes, size_t count);

// The most that this total had in use in each stretch of time.
point_list over_time_of_peaks(sweep *all, const gauge *total, const report_peak *peak);
