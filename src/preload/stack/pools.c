#include "stack/pools.h"

#include <string.h>
#include <strings.h>

#include "base/environment.h"
#include "support/blind_spots.h"
#include "support/loaded.h"
#include "support/thread_local.h"

// A framework that takes one large block and tells nobody what it puts there.
typedef struct {
    const char *framework;
    const char *libraries[3];
    const char *variable;
    const char *opened_by; // The value with which each array is a block of its own.
    bool has_census;       // The agent can list its arrays.
} arena;

static const arena arenas[] = {
    {"JAX", {"xla_cuda_plugin", "xla_extension"}, "XLA_PYTHON_CLIENT_ALLOCATOR", "platform", true},
    {"TensorFlow",
     {"libtensorflow", "_pywrap_tensorflow"},
     "TF_GPU_ALLOCATOR",
     "cuda_malloc_async",
     false},
};

static THREAD_LOCAL bool filling;

static atomic_bool agent_takes_census;
static atomic_bool arena_is_off;

void pools_open_arenas(void) {
    agent_takes_census = true;
}

bool pools_arena_is_off(void) {
    return arena_is_off;
}

void pools_filling(bool on) {
    filling = on;
}

bool pools_is_filling(void) {
    return filling;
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

// From 2.7 only "1" turns PyTorch's cache off. Before, any value does, even "0". Its libraries
// export no version, so those releases are told by a constructor that 2.7 dropped.
static bool pytorch_is_uncached(void) {
    const char *setting = environment_get("PYTORCH_NO_CUDA_MEMORY_CACHING");
    const char *before_2_7 = "_ZN5torch2nn12UpsampleImplC1ERKNS0_15UpsampleOptionsE";
    return setting && (strcmp(setting, "1") == 0 || loaded_find_function(before_2_7).address);
}

static memory_role role_in_pytorch(memory_kind memory, memory_role asked,
                                   site_frame *const *frames) {
    if (is_in(frames[0], "libc10_cuda")) {
        // In these two modes each tensor is a block of its own, and nothing else reports it.
        if (pytorch_is_uncached())
            return ROLE_BLOCK;
        return asked == ROLE_STREAM_BLOCK ? ROLE_TENSOR : ROLE_RESERVE;
    }
    return memory == MEMORY_PINNED && is_in(frames[0], "libtorch_cuda") ? ROLE_SLOT : ROLE_BLOCK;
}

const site_frame *pools_frame_in_pytorch(const site *place) {
    size_t at = 0;
    while (at < place->depth && is_in(place->frames[at], "libcudart"))
        at++;
    return at < place->depth && is_in(place->frames[at], "libc10_cuda") ? place->frames[at] : NULL;
}

static const arena *arena_of(const site_frame *place) {
    for (size_t i = 0; i < sizeof arenas / sizeof *arenas; i++)
        for (const char *const *library = arenas[i].libraries; *library; library++)
            if (is_in(place, *library))
                return &arenas[i];
    return NULL;
}

static memory_role role_in_arena(const arena *owner, memory_kind memory, memory_role asked) {
    if (memory != MEMORY_DEVICE) // Staging buffers, which are pooled under every setting.
        return ROLE_RESERVE;
    const char *setting = environment_get(owner->variable);
    if (asked == ROLE_STREAM_BLOCK || (setting && strcasecmp(setting, owner->opened_by) == 0)) {
        if (owner->has_census)
            arena_is_off = true;
        return ROLE_BLOCK;
    }
    if (owner->has_census && agent_takes_census)
        return ROLE_RESERVE;
    blind_spot(UNJUDGED,
               "%s keeps its arrays in an arena that gpuleak cannot see into. Set %s=%s to have "
               "each one watched.",
               owner->framework, owner->variable, owner->opened_by);
    return ROLE_RESERVE;
}

memory_role pools_role_of(memory_kind memory, memory_role asked, site_frame *const *frames,
                          int depth, const native_stack *whole) {
    if (filling)
        return ROLE_RESERVE;
    for (; depth > 0 && is_in(frames[0], "libcudart"); depth--)
        frames++;
    if (depth == 0)
        return ROLE_BLOCK;
    if (arena_of(frames[0]))
        return role_in_arena(arena_of(frames[0]), memory, asked);
    if (memory == MEMORY_PINNED && passes_through(frames, depth, "pinned_memory.cpython"))
        return ROLE_RESERVE; // CuPy's pool, which has no hook.
    // A MemPool's own allocator, which may be anybody's code.
    if (!is_in(frames[0], "libc10_cuda") && native_passes_through(whole, "/libc10_cuda"))
        return ROLE_RESERVE;
    return role_in_pytorch(memory, asked, frames);
}
