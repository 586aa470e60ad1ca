// Whether enough was seen for a pass: the blind spots that show only in the sweep as a whole.
#pragma once

#include "judge/findings/sweep.h"

void coverage_check(sweep *all);
