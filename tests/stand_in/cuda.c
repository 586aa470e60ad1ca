// A stand-in for libcuda.so.1, with two devices of 1 GiB. It keeps the driver's rules about who
// owns memory and when a call fails, and it reuses addresses at once. Nothing can be stored in
// them.
#include <cuda.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "stand_in.h"

enum { DEVICES = 2, HOST = -1, PITCH = 512 };
static size_t capacity = (size_t)1 << 30;

struct CUctx_st {
    int device;
    int references;
};

// Its own address is the one that the program is given, unless blocks have room.
typedef struct block {
    struct block *next;
    const void *key;
    size_t size;
    int device;
    CUcontext context;
} block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static block *blocks;
static block *spare; // Freed, the latest first.
static size_t used[DEVICES];
static struct CUctx_st primary[DEVICES] = {{0, 0}, {1, 0}};
static _Thread_local CUcontext current;
static bool has_room;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void survive_fork(void) {
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

static block *new_block(void) {
    block *reused = spare;
    spare = reused ? reused->next : NULL;
    return reused ? reused : malloc(sizeof *reused);
}

static CUresult allocate(void *out, size_t size, int device, CUcontext context) {
    if (!current)
        return CUDA_ERROR_INVALID_CONTEXT;
    take_lock();
    block *fresh = device == HOST || size <= capacity - used[device] ? new_block() : NULL;
    if (fresh) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        void *key = has_room ? mmap(NULL, size + 1, PROT_READ | PROT_WRITE, flags, -1, 0) : fresh;
        *fresh = (block){blocks, key, size, device, context};
        blocks = fresh;
        if (device != HOST)
            used[device] += size;
        *(void **)out = key;
    }
    drop_lock();
    return fresh ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult allocate_here(void *out, size_t size) {
    return allocate(out, size, current ? current->device : 0, current);
}

// Frees the block with this key, or every block of this context.
static CUresult release(const void *key, CUcontext context) {
    CUresult result = context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    take_lock();
    for (block **link = &blocks; *link && (context || result != CUDA_SUCCESS);) {
        block *old = *link;
        if (context ? old->context != context : old->key != key) {
            link = &old->next;
            continue;
        }
        *link = old->next;
        if (old->device != HOST)
            used[old->device] -= old->size;
        if (has_room)
            munmap((void *)old->key, old->size + 1);
        old->next = spare;
        spare = old;
        result = CUDA_SUCCESS;
    }
    drop_lock();
    return result;
}

void stand_in_give_room(void) {
    has_room = true;
    capacity *= 2;
}

CUresult stand_in_take(void *out, size_t size) {
    return allocate(out, size, current ? current->device : 0, NULL);
}

CUresult stand_in_give_back(const void *key) {
    return release(key, NULL);
}

size_t stand_in_figure(int device) {
    const size_t page = 2 << 20;
    size_t packed = (size_t)32 << 20; // The context's own.
    take_lock();
    for (const block *each = blocks; each; each = each->next)
        if (each->device == device)
            packed += each->context && each->size > page / 2 ? (each->size + page - 1) / page * page
                                                             : each->size;
    drop_lock();
    return (packed + page - 1) / page * page;
}

// clang-format off
CUresult cuInit(unsigned flags) { return flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { *count = DEVICES; return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { current = context; return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext *context) { *context = current; return CUDA_SUCCESS; }
CUresult cuMemAlloc(CUdeviceptr *out, size_t size) { return allocate_here(out, size); }
CUresult cuMemAllocHost(void **out, size_t size) { return allocate(out, size, HOST, current); }
CUresult cuMemFreeHost(void *address) { return release(address, NULL); }
CUresult cuMemHostUnregister(void *address) { return release(address, NULL); }
CUresult cuArrayDestroy(CUarray array) { return release(array, NULL); }
CUresult cuMipmappedArrayDestroy(CUmipmappedArray array) { return release(array, NULL); }
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { return release((void *)handle, NULL); }
CUresult cuDevicePrimaryCtxReset(CUdevice device) { return release(NULL, &primary[device]); }
// clang-format on

CUresult cuMemFree(CUdeviceptr address) {
    return current ? release((void *)address, NULL) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    *handle = (CUipcMemHandle){0};
    return address ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    for (int i = 0; i < (int)sizeof uuid->bytes; i++)
        uuid->bytes[i] = (char)(0xa0 + 0x10 * device + i);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    if (current)
        *device = current->device;
    return current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxCreate(CUcontext *context, CUctxCreateParams *params, unsigned flags,
                     CUdevice device) {
    (void)params, (void)flags;
    *context = current = calloc(1, sizeof **context);
    if (current)
        current->device = device;
    return current ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuCtxDestroy(CUcontext context) {
    if (context == &primary[0] || context == &primary[1])
        return CUDA_ERROR_INVALID_CONTEXT;
    release(NULL, context);
    current = current == context ? NULL : current;
    free(context);
    return CUDA_SUCCESS;
}

CUresult cuCtxAttach(CUcontext *context, unsigned flags) {
    if (!current || flags)
        return CUDA_ERROR_INVALID_CONTEXT;
    (*context = current)->references++;
    return CUDA_SUCCESS;
}

CUresult cuCtxDetach(CUcontext context) {
    if (!context || context != current)
        return CUDA_ERROR_INVALID_CONTEXT;
    return context->references-- > 0 ? CUDA_SUCCESS : cuCtxDestroy(context);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = &primary[device];
    __atomic_add_fetch(&primary[device].references, 1, __ATOMIC_SEQ_CST);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    bool last = __atomic_sub_fetch(&primary[device].references, 1, __ATOMIC_SEQ_CST) == 0;
    return last ? release(NULL, &primary[device]) : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    *flags = 0;
    *active = primary[device].references > 0;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *available, size_t *total) {
    if (!current)
        return CUDA_ERROR_INVALID_CONTEXT;
    take_lock();
    *available = capacity - used[current->device];
    drop_lock();
    *total = capacity;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocPitch(CUdeviceptr *out, size_t *pitch, size_t width, size_t height,
                         unsigned element) {
    (void)element;
    *pitch = (width + PITCH - 1) / PITCH * PITCH;
    return allocate_here(out, *pitch * height);
}

CUresult cuMemAllocManaged(CUdeviceptr *out, size_t size, unsigned flags) {
    (void)flags;
    return allocate_here(out, size);
}

CUresult cuMemAllocAsync(CUdeviceptr *out, size_t size, CUstream stream) {
    return stand_in_capture(stream, out, size) ? CUDA_SUCCESS : stand_in_take(out, size);
}

// A default pool's handle is its device's number. Any other keeps all that it is ever asked for.
CUresult cuMemAllocFromPoolAsync(CUdeviceptr *out, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
    (void)stream;
    if ((uintptr_t)pool >= DEVICES)
        return stand_in_fill_pool(pool, size) ? CUDA_ERROR_OUT_OF_MEMORY : stand_in_take(out, 0);
    return allocate(out, size, (int)(uintptr_t)pool, NULL);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    return stand_in_capture(stream, &address, 0) ? CUDA_SUCCESS : release((void *)address, NULL);
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                CUdeviceptr address) {
    take_lock();
    const block *found = has_room ? blocks : (block *)address;
    while (has_room && found && address - (uintptr_t)found->key > found->size)
        found = found->next;
    for (unsigned i = 0; found && i < count; i++)
        *(int *)values[i] = attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? found->device
                            : found->device == HOST ? CU_MEMORYTYPE_HOST
                                                    : CU_MEMORYTYPE_DEVICE;
    drop_lock();
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **out, size_t size, unsigned flags) {
    (void)flags;
    return allocate(out, size, HOST, current);
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned flags) {
    (void)flags;
    block *entry = NULL;
    CUresult result = allocate(&entry, size, HOST, current);
    if (entry)
        entry->key = address;
    return result;
}

CUresult cuArrayCreate(CUarray *out, const CUDA_ARRAY_DESCRIPTOR *shape) {
    return allocate_here(out, shape->Width * shape->Height);
}

CUresult cuArray3DCreate(CUarray *out, const CUDA_ARRAY3D_DESCRIPTOR *shape) {
    return allocate_here(out, shape->Width * shape->Height);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *out, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels) {
    return allocate_here(out, shape->Width * shape->Height * levels);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *out, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    (void)flags;
    // In a locality domain, only the first byte of the id is the device.
    return allocate(out, size, properties->location.id & 0xFF, NULL);
}

// As with the real driver, all such descriptors are of one file, and NVML charges the process with
// nothing for what they keep.
CUresult cuMemExportToShareableHandle(void *out, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
    (void)flags;
    if (handle && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
        *(int *)out = open("/dev/full", O_RDONLY | O_CLOEXEC);
    return handle ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUmemGenericAllocationHandle last_mapped;

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags) {
    (void)size, (void)offset, (void)flags;
    last_mapped = handle;
    return address ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    return address && size ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// Good for the latest mapping only. The handle is entered again, so that it can be released again.
CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *out, void *address) {
    (void)address;
    *out = last_mapped;
    return cuMemHostRegister((void *)last_mapped, 0, 0);
}
