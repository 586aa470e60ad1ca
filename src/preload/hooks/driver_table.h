// Every CUDA driver function that gpuleak hooks. The runtime API is not listed: shared or static,
// it reaches the driver through these, so each allocation is counted once, here.
//
// A row is X(exported name, name for cuGetProcAddress, the CUDA version from which that name means
// this row, whether it is the per-thread-stream form, handler, parameters, arguments).
#pragma once

#include "driver/api.h"

#define UNWRAP(...) __VA_ARGS__

// clang-format off
// `arguments` are those before the stream. The per-thread form's default stream is spelled out, so
// that one handler serves both.
#define WITH_STREAM_FORM(X, name, since, handler, parameters, arguments) \
    X(name, #name, since, false, handler, parameters, (UNWRAP arguments, stream)) \
    X(name##_ptsz, #name, since, true, handler, parameters, \
      (UNWRAP arguments, stream ? stream : CU_STREAM_PER_THREAD))

#define WITH_SECOND_VERSION(X, name, first, second, handler, parameters, arguments) \
    X(name, #name, first, false, handler, parameters, arguments) \
    X(name##_v2, #name, second, false, handler, parameters, arguments)

// objects.c makes the handlers for these two lists.
#define MAKER(X, name, since, parameters, arguments) \
    X(name, #name, since, false, on_##name, parameters, arguments)
#define OBJECT_MAKERS(X) \
    MAKER(X, cuStreamCreate, 2000, (CUstream *made, unsigned flags), (made, flags)) \
    MAKER(X, cuStreamCreateWithPriority, 5050, \
      (CUstream *made, unsigned flags, int priority), (made, flags, priority)) \
    MAKER(X, cuModuleLoad, 2000, (CUmodule *made, const char *file), (made, file)) \
    MAKER(X, cuModuleLoadData, 2000, (CUmodule *made, const void *image), (made, image)) \
    MAKER(X, cuModuleLoadFatBinary, 2000, (CUmodule *made, const void *image), (made, image)) \
    MAKER(X, cuModuleLoadDataEx, 2010, \
      (CUmodule *made, const void *image, unsigned count, CUjit_option *names, void **values), \
      (made, image, count, names, values)) \
    MAKER(X, cuLibraryLoadData, 12000, \
      (CUlibrary *made, const void *source, LIBRARY_PARAMETERS), (made, source, LIBRARY_ARGUMENTS)) \
    MAKER(X, cuLibraryLoadFromFile, 12000, \
      (CUlibrary *made, const char *source, LIBRARY_PARAMETERS), (made, source, LIBRARY_ARGUMENTS)) \
    X(cuCtxCreate_v2, "cuCtxCreate", 3020, false, on_context_create_v2, \
      (CUcontext *made, unsigned flags, CUdevice device), (made, flags, device)) \
    X(cuCtxCreate_v3, "cuCtxCreate", 11040, false, on_context_create_v3, \
      (CUcontext *made, CUexecAffinityParam *list, int count, unsigned flags, CUdevice device), \
      (made, list, count, flags, device)) \
    X(cuCtxCreate_v4, "cuCtxCreate", 12050, false, on_context_create_v4, \
      (CUcontext *made, CUctxCreateParams *params, unsigned flags, CUdevice device), \
      (made, params, flags, device))
#define LIBRARY_PARAMETERS \
    CUjit_option *jit_names, void **jit_values, unsigned jit_count, CUlibraryOption *names, \
    void **values, unsigned count
#define LIBRARY_ARGUMENTS jit_names, jit_values, jit_count, names, values, count

#define OBJECT_DESTROYERS(X) \
    X(cuStreamDestroy_v2, "cuStreamDestroy", 4000, false, on_stream_destroy, \
      (CUstream handle), (handle)) \
    X(cuModuleUnload, "cuModuleUnload", 2000, false, on_module_unload, \
      (CUmodule handle), (handle)) \
    X(cuLibraryUnload, "cuLibraryUnload", 12000, false, on_library_unload, \
      (CUlibrary handle), (handle)) \
    X(cuMemPoolDestroy, "cuMemPoolDestroy", 11020, false, on_pool_destroy, \
      (CUmemoryPool handle), (handle))

#define DRIVER_HOOKS(X) \
    OBJECT_MAKERS(X) \
    OBJECT_DESTROYERS(X) \
    X(cuMemPoolCreate, "cuMemPoolCreate", 11020, false, on_pool_create, \
      (CUmemoryPool *made, const CUmemPoolProps *properties), (made, properties)) \
    WITH_SECOND_VERSION(X, cuGraphInstantiate, 10000, 11000, on_instantiate, \
      (CUgraphExec *made, CUgraph graph, CUgraphNode *culprit, char *log, size_t log_size), \
      (made, graph, culprit, log, log_size)) \
    X(cuGraphInstantiateWithFlags, "cuGraphInstantiateWithFlags", 11040, false, \
      on_instantiate_with_flags, \
      (CUgraphExec *made, CUgraph graph, unsigned long long flags), (made, graph, flags)) \
    X(cuGraphInstantiateWithParams, "cuGraphInstantiateWithParams", 12000, false, \
      on_instantiate_with_params, \
      (CUgraphExec *made, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *params), \
      (made, graph, params)) \
    X(cuGraphInstantiateWithParams_ptsz, "cuGraphInstantiateWithParams", 12000, true, \
      on_instantiate_with_params, \
      (CUgraphExec *made, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *params), \
      (made, graph, params)) \
    WITH_STREAM_FORM(X, cuGraphLaunch, 10000, on_graph_launch, \
      (CUgraphExec executable, CUstream stream), (executable)) \
    X(cuGraphExecDestroy, "cuGraphExecDestroy", 10000, false, on_graph_destroy, \
      (CUgraphExec executable), (executable)) \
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
    WITH_STREAM_FORM(X, cuMemAllocAsync, 11020, on_alloc_async, \
      (CUdeviceptr *address, size_t size, CUstream stream), (address, size)) \
    WITH_STREAM_FORM(X, cuMemAllocFromPoolAsync, 11020, on_alloc_from_pool, \
      (CUdeviceptr *address, size_t size, CUmemoryPool pool, CUstream stream), \
      (address, size, pool)) \
    WITH_STREAM_FORM(X, cuMemFreeAsync, 11020, on_free_async, \
      (CUdeviceptr address, CUstream stream), (address)) \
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
    X(cuMemExportToShareableHandle, "cuMemExportToShareableHandle", 10020, false, \
      on_memory_export, \
      (void *made, memory_handle handle, CUmemAllocationHandleType type, \
       unsigned long long flags), \
      (made, handle, type, flags)) \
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

// A handler takes the real function, then its arguments. Declaring each hook here also makes the
// compiler compare the row with cuda.h.
#define DECLARE_HOOK(name, lookup_name, since, per_thread, handler, parameters, arguments) \
    CUresult name parameters; \
    CUresult handler(__typeof__(name) *real, UNWRAP parameters);
// clang-format on

DRIVER_HOOKS(DECLARE_HOOK)
