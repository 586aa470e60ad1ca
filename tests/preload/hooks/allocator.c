// Behaves as PyTorch's allocator and CUDA graphs do towards the hooks, on the stand-in driver. It
// is built under the name of PyTorch's library.
#include <cuda.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

// Weak, so that calls from this file can be interposed.
#define HOOKED(name, symbol, parameters)                                 \
    EXPORTED __attribute__((weak)) void name parameters __asm__(symbol); \
    void name parameters

typedef struct {
    uint64_t first;
    uint64_t second;
} pool_id;

enum { FIRST_GPU = 1 }; // As a c10::Device.

// clang-format off
HOOKED(report, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
       (CUdeviceptr address, int64_t size, size_t allocated, size_t reserved, int16_t device)) {
    (void)address, (void)size, (void)allocated, (void)reserved, (void)device;
}
HOOKED(begin, "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode",
       (pool_id *graph, pool_id pool, int mode)) { (void)mode; *graph = pool; }
HOOKED(end_pre, "_ZN2at4cuda9CUDAGraph15capture_end_preEv", (pool_id *graph)) { (void)graph; }
HOOKED(end, "_ZN2at4cuda9CUDAGraph11capture_endEv", (pool_id *graph)) { (void)graph; }
HOOKED(reset, "_ZN2at4cuda9CUDAGraph5resetEv", (pool_id *graph)) { (void)graph; }
HOOKED(destroy, "_ZN2at4cuda9CUDAGraphD1Ev", (pool_id *graph)) { (void)graph; }
EXPORTED pool_id pool_of(const pool_id *graph) __asm__("_ZN2at4cuda9CUDAGraph4poolEv");
pool_id pool_of(const pool_id *graph) { return *graph; }

EXPORTED void capture_begin(pool_id *graph, uint64_t pool) { begin(graph, (pool_id){0, pool}, 0); }
EXPORTED void capture_end(pool_id *graph) { end(graph); }
EXPORTED void capture_end_pre(pool_id *graph) { end_pre(graph); }
EXPORTED void graph_reset(pool_id *graph) { reset(graph); }
EXPORTED void graph_destroy(pool_id *graph) { destroy(graph); }
EXPORTED void free_tensor(CUdeviceptr address, int64_t size) { report(address, -size, 0, 0, FIRST_GPU); }
// clang-format on

// A new segment, with one tensor at its start.
EXPORTED CUdeviceptr cached(size_t segment, int64_t tensor) {
    CUdeviceptr address = 0;
    cuMemAlloc(&address, segment);
    report(address, tensor, 0, 0, FIRST_GPU);
    return address;
}

// The stand-in's own addresses are only bytes apart, while a mapping may be anywhere.
EXPORTED void expand(CUdeviceptr address, size_t page, int pages, int64_t tensor) {
    CUmemAllocationProp properties = {.location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    for (int i = 0; i < pages; i++) {
        CUmemGenericAllocationHandle handle = 0;
        cuMemCreate(&handle, page, &properties, 0);
        cuMemMap(address + i * page, page, 0, handle, 0);
    }
    report(address, tensor, 0, 0, FIRST_GPU);
}

EXPORTED CUdeviceptr uncached(size_t size) {
    CUdeviceptr address = 0;
    cuMemAlloc(&address, size);
    return address;
}
