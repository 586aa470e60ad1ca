// The `orphan` findings, from what the watcher recorded.
#pragma once

#include "judge/findings/sweep.h"

void orphans_add(sweep *all);
