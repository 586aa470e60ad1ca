// Handlers for memory that one call allocates and one call frees.
#include "driver/figures.h"
#include "hooks/driver.h"
#include "hooks/graphs.h"
#include "hooks/segments.h"

static site_kind in_this_context(memory_kind memory) {
    return (site_kind){memory, ROLE_BLOCK, NO_ALLOCATOR, driver_device(), driver_context()};
}

static CUresult device_block(CUresult result, const CUdeviceptr *address, size_t size) {
    return driver_record(result, LAYER_BLOCKS, result ? 0 : *address, size,
                         in_this_context(MEMORY_DEVICE));
}

static CUresult stream_block(CUresult result, const CUdeviceptr *address, size_t size,
                             CUstream stream, bool from_pool) {
    CUdeviceptr key = result ? 0 : *address;
    if (key && graphs_is_capturing(stream)) {
        graphs_note_captured(key);
        return result;
    }
    return driver_record(result, LAYER_BLOCKS, key, size,
                         driver_locate_stream_block(key, from_pool));
}

static CUresult pinned_block(CUresult result, void *const *address, size_t size) {
    return driver_record(result, LAYER_BLOCKS, result ? 0 : (uintptr_t)*address, size,
                         in_this_context(MEMORY_PINNED));
}

#define FREE_WITH(layer, key, call)                                   \
    record_note_block_free((uintptr_t)(key));                         \
    table_value allocation;                                           \
    bool known = ledger_remove(layer, (uintptr_t)(key), &allocation); \
    CUresult result = call;                                           \
    if (known && !driver_has_freed(result))                           \
        ledger_add(layer, (uintptr_t)(key), allocation);              \
    return result

CUresult on_alloc(__typeof__(cuMemAlloc_v2) *real, CUdeviceptr *address, size_t size) {
    return device_block(real(address, size), address, size);
}

CUresult on_alloc_pitch(__typeof__(cuMemAllocPitch_v2) *real, CUdeviceptr *address, size_t *pitch,
                        size_t width, size_t height, unsigned element) {
    CUresult result = real(address, pitch, width, height, element);
    return device_block(result, address, (result ? width : *pitch) * height);
}

CUresult on_alloc_managed(__typeof__(cuMemAllocManaged) *real, CUdeviceptr *address, size_t size,
                          unsigned flags) {
    CUresult result = real(address, size, flags);
    if (result == CUDA_SUCCESS)
        figures_note_managed(*address, true);
    return device_block(result, address, size);
}

CUresult on_free(__typeof__(cuMemFree_v2) *real, CUdeviceptr address) {
    figures_note_managed(address, false);
    segments_note_free(address);
    FREE_WITH(LAYER_BLOCKS, address, real(address));
}

CUresult on_alloc_async(__typeof__(cuMemAllocAsync) *real, CUdeviceptr *address, size_t size,
                        CUstream stream) {
    return stream_block(real(address, size, stream), address, size, stream, false);
}

CUresult on_alloc_from_pool(__typeof__(cuMemAllocFromPoolAsync) *real, CUdeviceptr *address,
                            size_t size, CUmemoryPool pool, CUstream stream) {
    return stream_block(real(address, size, pool, stream), address, size, stream, true);
}

CUresult on_free_async(__typeof__(cuMemFreeAsync) *real, CUdeviceptr address, CUstream stream) {
    if (graphs_is_capturing(stream))
        return real(address, stream);
    figures_note_managed(address, false);
    FREE_WITH(LAYER_BLOCKS, address, real(address, stream));
}

CUresult on_alloc_host(__typeof__(cuMemAllocHost_v2) *real, void **address, size_t size) {
    return pinned_block(real(address, size), address, size);
}

CUresult on_host_alloc(__typeof__(cuMemHostAlloc) *real, void **address, size_t size,
                       unsigned flags) {
    return pinned_block(real(address, size, flags), address, size);
}

CUresult on_host_register(__typeof__(cuMemHostRegister_v2) *real, void *address, size_t size,
                          unsigned flags) {
    return pinned_block(real(address, size, flags), &address, size);
}

CUresult on_free_host(__typeof__(cuMemFreeHost) *real, void *address) {
    FREE_WITH(LAYER_BLOCKS, address, real(address));
}

// Formats that are not listed pack their channels, and count as a byte for each.
static uint64_t channel_bytes(CUarray_format format) {
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
    case CU_AD_FORMAT_UNORM_INT16X1 ... CU_AD_FORMAT_UNORM_INT16X4:
    case CU_AD_FORMAT_SNORM_INT16X1 ... CU_AD_FORMAT_SNORM_INT16X4:
        return 2;
    default:
        return 1;
    }
}

static uint64_t extent_at(size_t extent, unsigned level) {
    return extent >> level ? extent >> level : 1;
}

// The elements alone: the driver does not say how it pads an array.
static uint64_t array_bytes(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
    if (shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return 0; // Its memory comes from cuMemCreate.
    bool depth_is_layers = shape->Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t elements = 0;
    for (unsigned level = 0; level == 0 || (level < levels && level < 32); level++)
        elements += extent_at(shape->Width, level) * extent_at(shape->Height, level) *
                    extent_at(shape->Depth, depth_is_layers ? 0 : level);
    return elements * shape->NumChannels * channel_bytes(shape->Format);
}

static CUresult array_block(CUresult result, const void *array,
                            const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
    return driver_record(result, LAYER_HANDLES, (uintptr_t)array,
                         shape ? array_bytes(shape, levels) : 0, in_this_context(MEMORY_DEVICE));
}

CUresult on_array_create(__typeof__(cuArrayCreate_v2) *real, CUarray *array,
                         const CUDA_ARRAY_DESCRIPTOR *shape) {
    CUresult result = real(array, shape);
    if (!shape)
        return result;
    CUDA_ARRAY3D_DESCRIPTOR flat = {shape->Width,  shape->Height,      0,
                                    shape->Format, shape->NumChannels, 0};
    return array_block(result, result ? NULL : *array, &flat, 1);
}

CUresult on_array_3d_create(__typeof__(cuArray3DCreate_v2) *real, CUarray *array,
                            const CUDA_ARRAY3D_DESCRIPTOR *shape) {
    CUresult result = real(array, shape);
    return array_block(result, result ? NULL : *array, shape, 1);
}

CUresult on_array_destroy(__typeof__(cuArrayDestroy) *real, CUarray array) {
    FREE_WITH(LAYER_HANDLES, array, real(array));
}

CUresult on_mipmap_create(__typeof__(cuMipmappedArrayCreate) *real, CUmipmappedArray *array,
                          const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels) {
    CUresult result = real(array, shape, levels);
    return array_block(result, result ? NULL : *array, shape, levels);
}

CUresult on_mipmap_destroy(__typeof__(cuMipmappedArrayDestroy) *real, CUmipmappedArray array) {
    FREE_WITH(LAYER_HANDLES, array, real(array));
}
