// Puts a rise in the remainder down to the CUDA objects that piled up with it, if any did.
#pragma once

#include "judge/inventory/causes.h"

// The cause has its rise, and takes those objects' site and name. `bytes` is its series.
void objects_explain(cause *subject, const int64_t *bytes);
