// The process's own host memory, as the kernel counts it.
#pragma once

#include <stdint.h>

// Its resident bytes that no file backs, or zero if /proc does not say. It costs a few system
// calls, so it is for checkpoints and boundaries.
int64_t host_memory_anonymous(void);
