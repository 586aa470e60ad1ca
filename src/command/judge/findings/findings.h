// The report's `findings`: one for each cause, however many processes it shows in.
#pragma once

#include "judge/findings/sweep.h"

// Also says where memory has risen too seldom to be judged.
void findings_list(sweep *all);
