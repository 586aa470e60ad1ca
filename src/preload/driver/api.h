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

// The GPU that has a location's memory, or -1 for the host.
static inline int location_device(CUmemLocation location) {
    // From CUDA 13.4. The first byte of its `id` is the device, and the second the domain.
    enum { DEVICE_LOCALITY_DOMAIN = 6 };
    if ((int)location.type == DEVICE_LOCALITY_DOMAIN)
        return *(const unsigned char *)&location.id;
    return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : -1;
}
