// What each process holds at the end of its journal, for `gpuleak why`.
#pragma once

#include "judge/findings/sweep.h"
#include "report/present.h"

// A process that has given no answer since it was asked is shown as of its last records.
present_list present_list_processes(sweep *all);
