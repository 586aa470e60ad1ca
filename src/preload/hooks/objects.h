// Handlers for the making and destroying of CUDA's own objects.
#pragma once

#include "hooks/driver.h"

// Passes on the outcome of the call. `handle` points to the new one, and is read only after
// success.
CUresult objects_made(CUresult result, const void *handle, memory_role role);
