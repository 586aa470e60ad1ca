// Every CUDA driver function that gpuleak hooks. The runtime API is not listed: shared or static,
// it reaches the driver through these, so each allocation is counted once, here.
//
// A row is X(exported name, name for cuGetProcAddress, the CUDA version from which that name means
// this row, whether it is the per-thread-stream form, handler, parameters, arguments).
#pragma once

#define CUDA_ENABLE_DEPRECATED // Programs still call cuCtxDetach.
#include <cuda.h>

// cuda.h turns these names into their _v2 forms, but the driver exports both.
#undef cuGetProcAddress
#undef cuCtxDestroy
#undef cuDevicePrimaryCtxReset
#undef cuDevicePrimaryCtxRelease
#undef cuMemHostRegister

typedef CUmemGenericAllocationHandle memory_handle;

// clang-format off
#define WITH_STREAM_FORM(X, name, handler, parameters, arguments) \
    X(name, #name, 11020, false, handler, parameters, arguments) \
    X(name##_ptsz, #name, 11020, true, handler, parameters, arguments)

#define WITH_SECOND_VERSION(X, name, first, second, handler, parameters, arguments) \
    X(name, #name, first, false, handler, parameters, arguments) \
    X(name##_v2, #name, second, false, handler, parameters, arguments)

#define DRIVER_HOOKS(X) \
    X(cuInit, "cuInit", 2000, false, on_init, \
      (unsigned flags), (flags)) \
    X(cuGetProcAddress, "cuGetProcAddress", 11030, false, on_first_lookup, \
      (const char *name, void **found, int version, cuuint64_t flags), \
      (name, found, version, flags)) \
    X(cuGetProcAddress_v2, "cuGetProcAddress", 12000, false, on_lookup, \
      (const char *name, void **found, int version, cuuint64_t flags, \
       CUdriverProcAddressQueryResult *status), \
      (name, found, version, flags, status)) \
    X(cuMemAlloc_v2, "cuMemAlloc", 3020, false, on_alloc, \
      (CUdeviceptr *address, size_t size), (address, size)) \
    X(cuMemAllocPitch_v2, "cuMemAllocPitch", 3020, false, on_alloc_pitch, \
      (CUdeviceptr *address, size_t *pitch, size_t width, size_t height, unsigned element), \
      (address, pitch, width, height, element)) \
    X(cuMemAllocManaged, "cuMemAllocManaged", 6000, false, on_alloc_managed, \
      (CUdeviceptr *address, size_t size, unsigned flags), (address, size, flags)) \
    X(cuMemFree_v2, "cuMemFree", 3020, false, on_free, \
      (CUdeviceptr address), (address)) \
    WITH_STREAM_FORM(X, cuMemAllocAsync, on_alloc_async, \
      (CUdeviceptr *address, size_t size, CUstream stream), (address, size, stream)) \
    WITH_STREAM_FORM(X, cuMemAllocFromPoolAsync, on_alloc_from_pool, \
      (CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream), \
      (address, size, pool, stream)) \
    WITH_STREAM_FORM(X, cuMemFreeAsync, on_free_async, \
      (CUdeviceptr address, CUstream stream), (address, stream)) \
    X(cuIpcGetMemHandle, "cuIpcGetMemHandle", 4010, false, on_ipc_export, \
      (CUipcMemHandle *handle, CUdeviceptr address), (handle, address)) \
    X(cuMemAllocHost_v2, "cuMemAllocHost", 3020, false, on_alloc_host, \
      (void **address, size_t size), (address, size)) \
    X(cuMemHostAlloc, "cuMemHostAlloc", 2020, false, on_host_alloc, \
      (void **address, size_t size, unsigned flags), (address, size, flags)) \
    X(cuMemFreeHost, "cuMemFreeHost", 2000, false, on_free_host, \
      (void *address), (address)) \
    WITH_SECOND_VERSION(X, cuMemHostRegister, 4000, 6050, on_host_register, \
      (void *address, size_t size, unsigned flags), (address, size, flags)) \
    X(cuMemHostUnregister, "cuMemHostUnregister", 4000, false, on_free_host, \
      (void *address), (address)) \
    X(cuArrayCreate_v2, "cuArrayCreate", 3020, false, on_array_create, \
      (CUarray *array, const CUDA_ARRAY_DESCRIPTOR *shape), (array, shape)) \
    X(cuArray3DCreate_v2, "cuArray3DCreate", 3020, false, on_array_3d_create, \
      (CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape), (array, shape)) \
    X(cuArrayDestroy, "cuArrayDestroy", 2000, false, on_array_destroy, \
      (CUarray array), (array)) \
    X(cuMipmappedArrayCreate, "cuMipmappedArrayCreate", 5000, false, on_mipmap_create, \
      (CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels), \
      (array, shape, levels)) \
    X(cuMipmappedArrayDestroy, "cuMipmappedArrayDestroy", 5000, false, on_mipmap_destroy, \
      (CUmipmappedArray array), (array)) \
    X(cuMemCreate, "cuMemCreate", 10020, false, on_memory_create, \
      (memory_handle *handle, size_t size, const CUmemAllocationProp *properties, \
       unsigned long long flags), \
      (handle, size, properties, flags)) \
    X(cuMemRetainAllocationHandle, "cuMemRetainAllocationHandle", 11000, false, on_memory_retain, \
      (memory_handle *handle, void *address), (handle, address)) \
    X(cuMemRelease, "cuMemRelease", 10020, false, on_memory_release, \
      (memory_handle handle), (handle)) \
    X(cuMemMap, "cuMemMap", 10020, false, on_memory_map, \
      (CUdeviceptr address, size_t size, size_t offset, memory_handle handle, \
       unsigned long long flags), \
      (address, size, offset, handle, flags)) \
    X(cuMemUnmap, "cuMemUnmap", 10020, false, on_memory_unmap, \
      (CUdeviceptr address, size_t size), (address, size)) \
    WITH_SECOND_VERSION(X, cuCtxDestroy, 2000, 4000, on_context_destroy, \
      (CUcontext context), (context)) \
    X(cuCtxDetach, "cuCtxDetach", 2000, false, on_context_detach, \
      (CUcontext context), (context)) \
    WITH_SECOND_VERSION(X, cuDevicePrimaryCtxReset, 7000, 11000, on_primary_reset, \
      (CUdevice device), (device)) \
    WITH_SECOND_VERSION(X, cuDevicePrimaryCtxRelease, 7000, 11000, on_primary_release, \
      (CUdevice device), (device))

#define UNWRAP(...) __VA_ARGS__

// A handler takes the real function, then its arguments. Declaring each hook here also makes the
// compiler compare the row with cuda.h.
#define DECLARE_HOOK(name, lookup_name, since, per_thread, handler, parameters, arguments) \
    CUresult name parameters; \
    CUresult handler(__typeof__(name) *real, UNWRAP parameters);
// clang-format on

DRIVER_HOOKS(DECLARE_HOOK)
