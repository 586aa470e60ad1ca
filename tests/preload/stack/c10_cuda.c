// Calls the driver from libraries with the names of PyTorch's allocators, which need a real GPU.
#include <cuda.h>

__attribute__((visibility("default"))) CUdeviceptr allocate(size_t size) {
    CUdeviceptr address = 0;
    cuMemAlloc(&address, size);
    return address;
}

// As a MemPool does with an allocator of its own.
__attribute__((visibility("default"))) CUdeviceptr allocate_with(CUdeviceptr (*allocator)(void)) {
    volatile CUdeviceptr address = allocator(); // Or this frame would be gone.
    return address;
}

__attribute__((visibility("default"))) void *pin(size_t size) {
    void *address = NULL;
    cuMemHostAlloc(&address, size, 0);
    return address;
}
