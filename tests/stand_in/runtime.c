// A stand-in for the calls to the CUDA runtime that RMM and PyTorch make around their allocations.
// The real runtime needs more of a driver than is documented. Memory comes from the stand-in
// driver, by the names that gpuleak hooks, and no kernel runs. runtime.py puts it in place.
#include <string.h>

#include "stand_in.h"

__attribute__((constructor)) static void start(void) {
    stand_in_give_room();
    cuInit(0);
}

int cudaSetDevice(int device) {
    CUcontext context = NULL;
    cuDevicePrimaryCtxRetain(&context, device);
    return cuCtxSetCurrent(context);
}

int cudaGetDevice(int *device) {
    *device = 0;
    return cuCtxGetDevice(device) ? cudaSetDevice(0) : 0;
}

// The runtime gives each thread a context at its first call. The errors that matter are numbered
// alike.
#define IN_CONTEXT(call) (cudaGetDevice(&(int){0}), (int)(call))

// clang-format off
int cudaMalloc(CUdeviceptr *out, size_t size) { return IN_CONTEXT(cuMemAlloc(out, size)); }
int cudaMallocManaged(CUdeviceptr *out, size_t size, unsigned flags) { return IN_CONTEXT(cuMemAllocManaged(out, size, flags)); }
int cudaHostAlloc(void **out, size_t size, unsigned flags) { return IN_CONTEXT(cuMemHostAlloc(out, size, flags)); }
int cudaFree(CUdeviceptr address) { return address ? IN_CONTEXT(cuMemFree(address)) : 0; }
int cudaFreeHost(void *address) { return IN_CONTEXT(cuMemFreeHost(address)); }
int cudaMemGetInfo(size_t *available, size_t *total) { return IN_CONTEXT(cuMemGetInfo(available, total)); }
int cudaMemPoolCreate(CUmemoryPool *made) { *made = (CUmemoryPool)made; return 0; }
int cudaMallocFromPoolAsync(CUdeviceptr *out, size_t size, CUmemoryPool pool, CUstream stream) { (void)pool; return IN_CONTEXT(cuMemAllocAsync(out, size, stream)); }
int cudaFreeAsync(CUdeviceptr address, CUstream stream) { return cuMemFreeAsync(address, stream); }
int cudaMemcpyAsync(void *to, const void *from, size_t size) { memmove(to, from, size); return 0; }
int cudaGetDeviceCount(int *count) { return cuDeviceGetCount(count); }
int cudaDriverGetVersion(int *version) { *version = CUDA_VERSION; return 0; }
int cudaRuntimeGetVersion(int *version) { *version = CUDA_VERSION; return 0; }
int cudaDeviceGetAttribute(int *value) { *value = 1; return 0; }
int cudaEventCreateWithFlags(void **made) { *made = made; return 0; }
int cudaStreamGetId(CUstream stream, unsigned long long *id) { *id = (uintptr_t)stream; return 0; }
int cudaStreamIsCapturing(CUstream stream, int *status) { (void)stream; *status = 0; return 0; }
int cudaStreamGetCaptureInfo(CUstream stream, int *status) { return cudaStreamIsCapturing(stream, status); }
int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) { *least = *greatest = 0; return 0; }

#define DOES_NOTHING(name) int name(void) { return 0; }
DOES_NOTHING(__cudaGetKernel)
DOES_NOTHING(__cudaInitModule)
DOES_NOTHING(__cudaLaunchKernel)
DOES_NOTHING(__cudaPopCallConfiguration)
DOES_NOTHING(__cudaPushCallConfiguration)
DOES_NOTHING(__cudaRegisterFatBinary)
DOES_NOTHING(__cudaRegisterFatBinaryEnd)
DOES_NOTHING(__cudaRegisterVar)
DOES_NOTHING(__cudaUnregisterFatBinary)
DOES_NOTHING(cudaLaunchKernel)
DOES_NOTHING(cudaDeviceSynchronize)
DOES_NOTHING(cudaEventDestroy)
DOES_NOTHING(cudaEventQuery)
DOES_NOTHING(cudaEventRecord)
DOES_NOTHING(cudaEventSynchronize)
DOES_NOTHING(cudaGetDeviceProperties)
DOES_NOTHING(cudaGetLastError)
DOES_NOTHING(cudaMemPoolDestroy)
DOES_NOTHING(cudaMemPoolSetAttribute)
DOES_NOTHING(cudaStreamSynchronize)
DOES_NOTHING(cudaStreamWaitEvent)
// clang-format on
