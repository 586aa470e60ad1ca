// A process's books on each GPU: all that it has there, split into parts.
#pragma once

#include "judge/findings/sweep.h"

// Adds them to the report, and says where the driver's figure was missing.
void books_list(sweep *all);
