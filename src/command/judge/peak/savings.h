// What a peak would lose by each change. Each site has a high, the most that was in use whenever it
// allocated, and the peak is the highest of those. A change lowers the highs of some sites.
#pragma once

#include "judge/peak/contents.h"

// Fills in `avoidable` and `trade_offs`. What a finding of the report accuses is left to that.
void savings_list(report_peak *peak, const peak_contents *split, saving_list told,
                  const sweep_report *report);
