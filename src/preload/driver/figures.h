// What the driver says that this process has of a GPU, beside what the hooks account for.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "driver/device.h"

typedef struct {
    int64_t driver;    // As in nvidia-smi, plus what only descriptors keep. Negative if unknown.
    int64_t accounted; // By allocations, as the driver rounds them, and by its own pools' cache.
    int64_t rounding;  // What that added.
    int64_t in_pools;  // The part of the cache that is in pools that the program made.
    int64_t
        device_used; // By all processes. Only where `driver` cannot be had, and zero if unknown.
    char uuid[UUID_TEXT_SIZE]; // Empty once NVML knows the device.
} device_figures;

// How many modules and libraries of kernels there have ever been.
int64_t figures_modules_loaded(void);

// Opens NVML, if the program has started CUDA. It loads a library, so it is not for hooks on
// allocations, nor for under the boundary lock.
void figures_prepare(void);

// There are no figures while another thread is opening it. This waits a while for that.
void figures_await_nvml(void);

// Zero until the program has started CUDA, which this never does. Until then it has to look through
// the loaded libraries each time.
int figures_device_count(void);
bool figures_know_of_cuda(void);

// False if the process has no context there, or another thread changed its memory meanwhile. Calls
// must not overlap.
bool figures_of(int device, device_figures *figures);

// What is in use in the device's default pool, or negative if the driver does not say.
int64_t figures_default_pool_bytes(int device);

// The driver leaves managed memory out of its figure, so the same is done here.
void figures_note_managed(uint64_t address, bool is_managed);
