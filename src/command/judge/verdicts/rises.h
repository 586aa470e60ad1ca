// Finds the stretch over which a cause kept rising.
#pragma once

#include "judge/inventory/causes.h"

// By the first clock that shows one. Loading data before a training, or saving a model after it,
// may be most of the work and yet no pass. The last clock is that of the cause's own loop, which
// stops when the program goes on to other work, so a rise is seen wherever in the job it lies.
rise rises_find(const cause *subject, const int64_t *bytes);

// The first moment at which the series is highest, among those at which the cause is known.
size_t rises_top(const cause *subject, const int64_t *bytes);
