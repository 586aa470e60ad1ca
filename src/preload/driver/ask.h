// Questions that we put to the CUDA driver. None of them initialises CUDA or makes a context.
#pragma once

#include "driver/api.h"
#include "driver/device.h"
#include "ledger/sites.h"
#include "support/loaded.h"

// Evaluates `call` with `function` set to the driver's own `name`, or yields `absent`. A stub that
// was loaded before the driver is passed over, and never remembered, as it may be unloaded.
#define DRIVER_CALL(name, call, absent)                                                     \
    __extension__({                                                                         \
        static _Atomic(__typeof__(name) *) known;                                           \
        __typeof__(name) *function = known;                                                 \
        CUresult answer = function ? (call) : (absent);                                     \
        for (bool is_real = function;                                                       \
             !is_real && (function = loaded_find_function_after(#name, function).address);) \
            if ((is_real = (answer = (call)) != CUDA_ERROR_STUB_LIBRARY))                   \
                known = function;                                                           \
        answer;                                                                             \
    })

#define ASK(name, ...) DRIVER_CALL(name, function(__VA_ARGS__), CUDA_ERROR_NOT_FOUND)

// A static destructor may free after the driver has shut down. The program did what it should.
static inline bool driver_has_freed(CUresult result) {
    return result == CUDA_SUCCESS || result == CUDA_ERROR_DEINITIALIZED;
}

// This thread's context and its device: NULL and 0 when it has none.
CUcontext driver_context(void);
int driver_device(void);

// Where a stream-ordered block lives, which need not be the current device.
site_kind driver_locate_stream_block(CUdeviceptr address, bool from_pool);

bool driver_has_used_pools(void);

// As NVML spells it. NULL if the driver does not give it.
const char *driver_uuid(int device, char out[UUID_TEXT_SIZE]);

// Unknown unless `device` is the current one.
device_space driver_space(int device);

// NULL unless the device's primary context is active.
CUcontext driver_primary_context(CUdevice device);

// Whether an address is pinned or on a GPU, and which. If the driver cannot say, the current one.
site_kind driver_locate(CUdeviceptr address, memory_role role);
