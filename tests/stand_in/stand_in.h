// Between the stand-in driver's files. Tests call the first two for memory that no hook sees.
#pragma once

#include <cuda.h>
#include <stdbool.h>

CUresult stand_in_take(void *out, size_t size);
CUresult stand_in_give_back(const void *key);

// From now on each block has addresses of its own, which a pool can divide and a program can fill,
// and each device has 2 GiB. Call it before the first.
void stand_in_give_room(void);

// What NVML would say of this process.
size_t stand_in_figure(int device);

// If the stream is capturing, adds a node that allocates, or with no size one that frees.
bool stand_in_capture(CUstream stream, CUdeviceptr *address, size_t size);

CUresult stand_in_fill_pool(CUmemoryPool pool, size_t size);
