#include "stack/native.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "ledger/threads.h"
#include "support/blind_spots.h"
#include "support/libraries.h"
#include "support/loaded.h"

// A library that has been on a stack, and so may be in libunwind's cache.
typedef struct walked_module {
    interned node;
    const void *address;
    struct walked_module *next;
} walked_module;

static intern_set walked_set;
static _Atomic(walked_module *) walked_list;

// Counts the times that such a library was found to be gone.
static _Atomic uint64_t epoch;

void native_capture(native_stack *stack, int limit) {
    const private_libraries *unwinder = libraries();
    bool cached = atomic_load_explicit(&epoch, memory_order_relaxed) == 0;
    stack->depth = threads_forked_in_capture() ? -1
                   : unwinder ? unwinder->backtrace(stack->addresses, limit, cached)
                              : 0;
    if (stack->depth < 0) {
        stack->depth = 0;
        blind_spot(STILL_JUDGED, "One process has no C or C++ frames: it was forked while another "
                                 "thread was allocating, or libunwind could not start in it.");
    }
}

uint64_t native_key(uint64_t key, const native_stack *stack) {
    key = hash_word(key, atomic_load_explicit(&epoch, memory_order_relaxed));
    for (int i = 0; i < stack->depth; i++)
        key = hash_word(key, (uintptr_t)stack->addresses[i]);
    return key;
}

static uint64_t identity_of(const loaded_module *module) {
    return hash_text(hash_text(hash_word(HASH_SEED, module->bias), module->path), module->build_id);
}

static bool remember(const loaded_module *module, const void *address) {
    uint64_t identity = identity_of(module);
    if (intern_find(&walked_set, identity))
        return true;
    walked_module *walked = calloc(1, sizeof *walked);
    if (!walked)
        return false;
    walked->node.hash = identity;
    walked->address = address;
    if (intern_add(&walked_set, &walked->node) != walked) {
        free(walked);
        return true;
    }
    while (!atomic_compare_exchange_weak(&walked_list, &walked->next, walked)) {
    }
    return true;
}

static site_frame *frame_in(const loaded_module *module, const void *address) {
    // The report may be made from another directory.
    char path[PATH_MAX];
    bool resolved =
        *module->path != '/' && realpath(*module->path ? module->path : "/proc/self/exe", path);
    return frame_intern(true, resolved ? path : module->path, module->build_id,
                        (uintptr_t)address - module->bias);
}

int native_describe(const native_stack *stack, const void *stop_within, site_frame **frames) {
    loaded_module ours = {0};
    loaded_module unwinder = {0};
    loaded_module last = {0};
    if (stack->depth == 0)
        return 0;
    loaded_find_module((const void *)native_describe, &ours);
    loaded_find_module(libraries(), &unwinder);
    bool has_last = stop_within && loaded_find_module(stop_within, &last);

    int depth = 0;
    bool stopped = false;
    for (int i = 0; i < stack->depth; i++) {
        loaded_module module;
        if (!loaded_find_module(stack->addresses[i], &module))
            continue; // Generated code, such as libffi's.
        if (!remember(&module, stack->addresses[i]))
            return -1;
        stopped |= has_last && module.bias == last.bias;
        if (stopped || module.bias == ours.bias || module.bias == unwinder.bias)
            continue;
        if (!(frames[depth++] = frame_in(&module, stack->addresses[i])))
            return -1;
    }
    return depth;
}

void native_forget_unloaded(void) {
    for (walked_module *walked = atomic_load(&walked_list); walked; walked = walked->next) {
        loaded_module module;
        if (!loaded_find_module(walked->address, &module) ||
            identity_of(&module) != walked->node.hash) {
            atomic_fetch_add(&epoch, 1);
            return;
        }
    }
}
