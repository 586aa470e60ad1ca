// What the driver says of a device as a whole. It needs no cuda.h.
#pragma once

#include <stdint.h>

enum { UUID_TEXT_SIZE = sizeof "GPU-01234567-0123-0123-0123-0123456789ab" };

typedef struct {
    int64_t total;
    int64_t free;
} device_space; // Both zero when the driver did not say.
