// The driver's declarations, under the names that it exports.
#pragma once

#define CUDA_ENABLE_DEPRECATED // Programs still call cuCtxDetach.
#include <cuda.h>

// cuda.h turns these names into their _v2 forms, but the driver exports both.
#undef cuGetProcAddress
#undef cuCtxDestroy
#undef cuDevicePrimaryCtxReset
#undef cuDevicePrimaryCtxRelease
#undef cuMemHostRegister
#undef cuGraphInstantiate

typedef struct CUctxCreateParams_st CUctxCreateParams; // From CUDA 12.5.
typedef CUmemGenericAllocationHandle memory_handle;
