// Handlers for cuMemCreate's memory.
#include "driver/descriptors.h"
#include "driver/physical.h"
#include "hooks/driver.h"

CUresult on_memory_create(__typeof__(cuMemCreate) *real, memory_handle *handle, size_t size,
                          const CUmemAllocationProp *properties, unsigned long long flags) {
    CUresult result = real(handle, size, properties, flags);
    if (!properties)
        return result;
    descriptors_check_newest();
    physical *memory = result == CUDA_SUCCESS ? physical_create(*handle) : NULL;
    int device = location_device(properties->location);
    site_kind kind = device < 0 ? (site_kind){.memory = MEMORY_PINNED, .role = ROLE_BLOCK}
                                : kind_on_gpu(ROLE_BLOCK, device);
    return driver_record(result, LAYER_HANDLES, (uintptr_t)memory, size, kind);
}

CUresult on_memory_retain(__typeof__(cuMemRetainAllocationHandle) *real, memory_handle *handle,
                          void *address) {
    CUresult result = real(handle, address);
    if (result == CUDA_SUCCESS)
        physical_retain(*handle, (uintptr_t)address);
    return result;
}

// Of the kinds of shareable handle, only a descriptor keeps the memory.
CUresult on_memory_export(__typeof__(cuMemExportToShareableHandle) *real, void *made,
                          memory_handle handle, CUmemAllocationHandleType type,
                          unsigned long long flags) {
    CUresult result = real(made, handle, type, flags);
    if (result == CUDA_SUCCESS && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        descriptors_add(*(const int *)made, handle);
    return result;
}

CUresult on_memory_release(__typeof__(cuMemRelease) *real, memory_handle handle) {
    physical_release release = physical_begin_release(handle);
    CUresult result = real(handle);
    physical_end_release(handle, release, result == CUDA_SUCCESS);
    descriptors_check_newest();
    return result;
}

CUresult on_memory_map(__typeof__(cuMemMap) *real, CUdeviceptr address, size_t size, size_t offset,
                       memory_handle handle, unsigned long long flags) {
    CUresult result = real(address, size, offset, handle, flags);
    if (result == CUDA_SUCCESS)
        physical_map(address, size, handle);
    return result;
}

// The range stays reserved for this caller after the call, so nobody can map it meanwhile.
CUresult on_memory_unmap(__typeof__(cuMemUnmap) *real, CUdeviceptr address, size_t size) {
    CUresult result = real(address, size);
    if (result == CUDA_SUCCESS)
        physical_unmap(address, size);
    return result;
}
