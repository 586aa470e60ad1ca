#include "allocators/pluggable.h"

#include "hooks/c10.h"
#include "hooks/driver.h"
#include "hooks/real.h"
#include "stack/pools.h"
#include "support/loaded.h"
#include "support/settings.h"
#include "support/throwing.h"

#define IN_NAMESPACE "_ZN5torch4cuda22CUDAPluggableAllocator"
#define MALLOC IN_NAMESPACE "22CUDAPluggableAllocator6mallocEmaP11CUstream_st"
#define RAW_DELETE IN_NAMESPACE "22CUDAPluggableAllocator10raw_deleteEPv"
#define CONTEXT_FREE IN_NAMESPACE "36CUDAPluggableAllocatorDeleterContext4freeEv"
#define CURRENT_ALLOCATOR "_ZN3c104cuda20CUDACachingAllocator9allocatorE"

// In some releases, such as 2.7, a tensor's memory is freed by one of these, and not by raw_delete.
typedef struct {
    uint64_t free_function[4];
    uint64_t address;
} deleter_context;

EXPORTED void *plug_malloc(void *plug, size_t size, int8_t device, void *stream) __asm__(MALLOC);
EXPORTED void plug_delete(void *plug, void *address) __asm__(RAW_DELETE);
EXPORTED void plug_context_free(deleter_context *context) __asm__(CONTEXT_FREE);

// Its reserve is told by the hook below, and its tensors are PyTorch's.
const allocator pluggable_allocator = {.name = "pluggable"};

static bool is_defined(const char *name) {
    return loaded_find_function(name).address;
}

bool pluggable_is_hooked(void) {
    return is_defined(MALLOC) && is_defined(RAW_DELETE) && is_defined(CURRENT_ALLOCATOR);
}

// Any other is a MemPool's. It gives segments to PyTorch's own cache, which reports the tensors.
static bool is_current(const void *plug) {
    static _Atomic(_Atomic(void *) *) current;
    if (!current && pluggable_is_hooked())
        current = loaded_find_function(CURRENT_ALLOCATOR).address;
    return current && atomic_load(current) == plug;
}

typedef struct {
    void *plug;
    size_t size;
    int8_t device;
    void *stream;
    void *address;
} request;

static void ask(void *context) {
    request *asked = context;
    asked->address =
        REAL(plug_malloc, MALLOC)(asked->plug, asked->size, asked->device, asked->stream);
}

// `is_full` says what it means if there is no address.
static void conclude(void *context, bool is_full) {
    const request *asked = context;
    pools_fill_for(NO_ALLOCATOR);
    if (!asked->size || !settings_watching() || !is_current(asked->plug))
        return;
    site_kind kind = device_tensor((c10_device){C10_CUDA, asked->device});
    if (asked->address) // No lock orders these calls, as record_tensor would need.
        record_allocation(LAYER_TENSORS, (uintptr_t)asked->address, asked->size, kind);
    else if (is_full)
        record_out_of_memory(asked->size, kind, driver_space(kind.device));
}

// Whatever the plug takes meanwhile, from the driver or from RMM, is reserve.
void *plug_malloc(void *plug, size_t size, int8_t device, void *stream) {
    request asked = {plug, size, device, stream, NULL};
    pools_fill_for(is_current(plug) ? ALLOCATOR_pluggable : ALLOCATOR_pytorch);
    throwing_call(ask, conclude, &asked);
    conclude(&asked, true);
    return asked.address;
}

void plug_delete(void *plug, void *address) {
    if (is_current(plug))
        ledger_remove(LAYER_TENSORS, (uintptr_t)address, &(table_value){0});
    REAL(plug_delete, RAW_DELETE)(plug, address);
}

void plug_context_free(deleter_context *context) {
    ledger_remove(LAYER_TENSORS, context->address, &(table_value){0});
    REAL(plug_context_free, CONTEXT_FREE)(context);
}
