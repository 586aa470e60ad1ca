// Judges what the driver's figure has beyond all that the hooks account for.
#pragma once

#include "judge/causes.h"

// At most one cause for each GPU.
cause_list remainder_find(sweep *all, process *one);

// Its level at each entry of the GPU's books, for the caller to free.
int64_t *remainder_series(const gauge *device);
