// The stand-in's cuGetProcAddress, and the forms of functions that only it or dlsym can reach.
#include <cuda.h>
#include <string.h>

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *out, size_t size, CUstream stream) {
    return cuMemAllocAsync(out, size, stream);
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream) {
    return cuMemFreeAsync(address, stream);
}

// Stands for a signature that a future CUDA gives to a name that gpuleak hooks.
enum { FUTURE_VERSION = 99000 };
static CUresult future_alloc(unsigned flags, CUdeviceptr *out, size_t size) {
    return cuMemAllocManaged(out, size, flags);
}

// The name is quoted before cuda.h's macros give the function its _v2.
#define ROW(name) \
    { #name, (void *)(name) }

static const struct {
    const char *name;
    void *function;
} rows[] = {
    ROW(cuGetProcAddress),
    ROW(cuInit),
    ROW(cuDevicePrimaryCtxRetain),
    ROW(cuCtxSetCurrent),
    ROW(cuMemAlloc),
    ROW(cuMemAllocPitch),
    ROW(cuMemAllocManaged),
    ROW(cuMemFree),
    ROW(cuMemAllocAsync),
    ROW(cuMemAllocFromPoolAsync),
    ROW(cuMemFreeAsync),
    ROW(cuMemAllocHost),
    ROW(cuMemHostAlloc),
    ROW(cuMemFreeHost),
    ROW(cuMemHostRegister),
    ROW(cuMemHostUnregister),
    ROW(cuArrayCreate),
    ROW(cuArray3DCreate),
    ROW(cuArrayDestroy),
    ROW(cuMipmappedArrayCreate),
    ROW(cuMipmappedArrayDestroy),
    ROW(cuMemCreate),
    ROW(cuMemExportToShareableHandle),
    ROW(cuMemRelease),
    ROW(cuMemMap),
    ROW(cuMemUnmap),
    ROW(cuDevicePrimaryCtxReset),
};

CUresult cuGetProcAddress(const char *name, void **out, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    *out = NULL;
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        if (strcmp(rows[i].name, name) == 0)
            *out = rows[i].function;
    if (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
        *out = *out == cuMemAllocAsync  ? (void *)cuMemAllocAsync_ptsz
               : *out == cuMemFreeAsync ? (void *)cuMemFreeAsync_ptsz
                                        : *out;
    if (version >= FUTURE_VERSION && *out == cuMemAlloc)
        *out = (void *)future_alloc;
    if (status)
        *status = *out ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}
