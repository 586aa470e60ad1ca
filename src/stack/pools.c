#include "stack/pools.h"

#include <stdlib.h>
#include <string.h>

#include "base/environment.h"
#include "support/blind_spots.h"

typedef struct pool {
    char *module;
    char *blind_spot;
    struct pool *next;
} pool;

static _Atomic(pool *) declared;

bool pools_declare(const char *module, const char *blind_spot) {
    pool *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return false;
    fresh->module = strdup(module);
    fresh->blind_spot = blind_spot ? strdup(blind_spot) : NULL;
    if (!fresh->module || (blind_spot && !fresh->blind_spot)) {
        free(fresh->module);
        free(fresh->blind_spot);
        free(fresh);
        return false;
    }
    while (!atomic_compare_exchange_weak(&declared, &fresh->next, fresh)) {
    }
    return true;
}

uint64_t pools_epoch(void) {
    return (uintptr_t)atomic_load_explicit(&declared, memory_order_relaxed);
}

static bool is_in(const site_frame *place, const char *library) {
    const char *slash = strrchr(place->file, '/');
    return strncmp(slash ? slash + 1 : place->file, library, strlen(library)) == 0;
}

static bool passes_through(site_frame *const *frames, int depth, const char *library) {
    for (int i = 0; i < depth; i++)
        if (is_in(frames[i], library))
            return true;
    return false;
}

static memory_role role_in_pytorch(memory_kind memory, memory_role asked, site_frame *const *frames,
                                   int depth) {
    if (is_in(frames[0], "libc10_cuda")) {
        // In these two modes each tensor is a block of its own, and nothing else reports it.
        const char *uncached = environment_get("PYTORCH_NO_CUDA_MEMORY_CACHING");
        if (uncached && strcmp(uncached, "0") != 0)
            return ROLE_BLOCK;
        return asked == ROLE_STREAM_BLOCK ? ROLE_TENSOR : ROLE_RESERVE;
    }
    bool pinned_cache = memory == MEMORY_PINNED && is_in(frames[0], "libtorch_cuda");
    bool plan_cache =
        is_in(frames[0], "libcufft") && passes_through(frames, depth, "libtorch_cuda");
    return pinned_cache || plan_cache ? ROLE_RESERVE : ROLE_BLOCK;
}

memory_role pools_role_of(memory_kind memory, memory_role asked, site_frame *const *frames,
                          int depth) {
    for (; depth > 0 && is_in(frames[0], "libcudart"); depth--)
        frames++;
    if (depth == 0)
        return ROLE_BLOCK;
    for (const pool *known = atomic_load(&declared); known; known = known->next) {
        if (strstr(frames[0]->file, known->module)) {
            if (known->blind_spot)
                blind_spot(UNJUDGED, "%s", known->blind_spot);
            return ROLE_RESERVE;
        }
    }
    return role_in_pytorch(memory, asked, frames, depth);
}
