// The inventory of what the driver's figure has beyond all that the hooks account for.
#pragma once

#include "judge/inventory/causes.h"

// The GPU must have books. What came as the program reached new code may be the kernels that it
// loaded, and is a cause that does not repeat.
inventory *remainder_inventory(process *one, gauge *device, bool at_run_ends);

// Its level at each entry of the GPU's books, for the caller to free.
int64_t *remainder_series(const gauge *device);
