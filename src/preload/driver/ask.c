#include "driver/ask.h"

#include <stdio.h>
#include <string.h>

static atomic_bool used_pools;

CUcontext driver_context(void) {
    CUcontext context = NULL;
    return ASK(cuCtxGetCurrent, &context) == CUDA_SUCCESS ? context : NULL;
}

int driver_device(void) {
    CUdevice device = 0;
    return ASK(cuCtxGetDevice, &device) == CUDA_SUCCESS ? device : 0;
}

static bool has_several_devices(void) {
    static atomic_int known_count;
    int count = known_count;
    if (count == 0 && ASK(cuDeviceGetCount, &count) == CUDA_SUCCESS)
        known_count = count;
    return count > 1;
}

site_kind driver_locate(CUdeviceptr address, memory_role role) {
    site_kind kind = kind_on_gpu(role, driver_device());
    unsigned type = 0;
    int device = -1;
    // The plural call succeeds even for an address that is not mapped yet, as under graph capture.
    CUpointer_attribute questions[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                       CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
    if (address)
        ASK(cuPointerGetAttributes, 2, questions, (void *[]){&type, &device}, address);
    if (type == CU_MEMORYTYPE_HOST)
        kind.memory = MEMORY_PINNED;
    else if (type == CU_MEMORYTYPE_DEVICE && device >= 0)
        kind.device = device;
    return kind;
}

site_kind driver_locate_stream_block(CUdeviceptr address, bool from_pool) {
    if (!used_pools)
        used_pools = true;
    // No context: these blocks outlive it.
    return driver_locate(from_pool || has_several_devices() ? address : 0, ROLE_STREAM_BLOCK);
}

bool driver_has_used_pools(void) {
    return used_pools;
}

device_space driver_space(int device) {
    size_t free_bytes = 0;
    size_t total = 0;
    if (driver_device() != device || ASK(cuMemGetInfo_v2, &free_bytes, &total) != CUDA_SUCCESS)
        return (device_space){0};
    return (device_space){.total = (int64_t)total, .free = (int64_t)free_bytes};
}

CUcontext driver_primary_context(CUdevice device) {
    unsigned flags = 0;
    int active = 0;
    CUcontext context = NULL;
    // The program holds a reference to an active context, so taking and dropping one more is idle.
    if (ASK(cuDevicePrimaryCtxGetState, device, &flags, &active) == CUDA_SUCCESS && active &&
        ASK(cuDevicePrimaryCtxRetain, &context, device) == CUDA_SUCCESS)
        ASK(cuDevicePrimaryCtxRelease_v2, device);
    return context;
}

const char *driver_uuid(int device, char out[UUID_TEXT_SIZE]) {
    CUuuid uuid = {0};
    if (ASK(cuDeviceGetUuid_v2, &uuid, device) != CUDA_SUCCESS)
        return NULL;
    char *end = stpcpy(out, "GPU");
    for (int i = 0; i < (int)sizeof uuid.bytes; i++)
        end += sprintf(end, "%s%02x", i % 2 == 0 && i != 2 && i <= 10 ? "-" : "",
                       (unsigned char)uuid.bytes[i]);
    return out;
}
