// Takes its memory from CUB's caching allocator, as XGBoost does.
#include <cub/util_allocator.cuh>

static cub::CachingDeviceAllocator cache(2, 9, 29);

static void *take(size_t bytes) {
    void *block = nullptr;
    return cache.DeviceAllocate(&block, bytes) == cudaSuccess ? block : nullptr;
}

// One run's work, with two temporaries of that size. Returns whether it got its memory.
extern "C" bool work(size_t bytes, bool loses_one) {
    void *data = nullptr;
    void *blocks[2] = {};
    for (void *&block : blocks)
        block = take(bytes);
    bool has_memory = cudaMalloc(&data, 256 << 20) == cudaSuccess && blocks[0] && blocks[1];
    cudaFree(data);
    for (int i = loses_one; i < 2; i++)
        cache.DeviceFree(blocks[i]);
    return has_memory;
}
