// A site is a stack together with the kind of memory it allocated. Sites and their frames are
// interned for the life of the process, and only their progress changes.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "agent_interface.h"
#include "allocators/allocator.h"
#include "base/hash.h"
#include "ledger/frames.h"
#include "ledger/intern.h"
#include "ledger/origins.h"
#include "records/format.h"

// Small enough to be passed in two registers.
typedef struct {
    memory_kind memory : 16;
    memory_role role : 8;
    allocator_id allocator : 8;
    int device;
    const void *context; // The CUDA context whose end frees it, or NULL.
} site_kind;

static inline site_kind kind_on_gpu(memory_role role, int device) {
    return (site_kind){.memory = MEMORY_DEVICE, .role = role, .device = device};
}

// Of what an allocator hands out. A negative device is the CPU.
static inline site_kind array_kind(allocator_id owner, int device) {
    return (site_kind){.memory = device < 0 ? MEMORY_CPU : MEMORY_DEVICE,
                       .role = ROLE_ARRAY,
                       .allocator = owner,
                       .device = device < 0 ? 0 : device};
}

// Reserve that is kept even when it is empty, unlike the caches of PyTorch and CuPy.
static inline bool kind_is_arena(site_kind kind) {
    return role_is(kind.role, POOL_BACKING) && allocator_has(kind.allocator, IS_ARENA);
}

// Reserve in pools that the program makes itself, as many as it likes.
static inline bool kind_may_pile_up(site_kind kind) {
    return role_is(kind.role, POOL_BACKING) && kind.memory == MEMORY_DEVICE &&
           allocator_has(kind.allocator, MANY_POOLS);
}

// What runs/progress.c knows of a site, under the boundary lock.
typedef struct {
    uint32_t journal; // As in site_frame. All the rest is void if that is another process's.
    int64_t allocations;
    int64_t stages; // In how many different steps or passes it has allocated.
    int64_t last_stage;
    int64_t live;
    int64_t high;  // Since it last fell back.
    int64_t highs; // No more than one for each call.
    int64_t visit_at_high;
    uint32_t largest;
    uint32_t searched;     // Blocks that searches have seen since it last fell back.
    uint32_t searches;     // That have seen it growing.
    int64_t searched_high; // At the last of those. Zero if it has fallen back since.
    int64_t searched_most; // At any of them.
    uint32_t falls;        // That came after one.
    bool repeats;
    bool repeats_in_journal;
} site_progress;

typedef struct {
    interned node;
    uint32_t id; // Never zero.
    site_kind kind;
    uint32_t journal;          // As in site_frame.
    uint32_t explained_in_run; // The first run begun since a search met it. Under the same lock.
    site_progress progress;
    site_origin origin;
    site_call *call; // Or NULL.
    bool opens_call; // It is among the first that the call reached, and so is reached once in each.
    size_t depth;
    site_frame *frames[]; // Innermost first.
} site;

enum { SITE_ID_BITS = 24, SITE_CHUNK_BITS = 10, SITE_MOST_FRAMES = 320 };

// It copies what it is given, and returns NULL when there is no memory.
site *site_intern(site_kind kind, site_frame *const *frames, size_t depth);

// How many there have been. It stands still while the program only repeats itself.
uint32_t sites_count(void);

static inline uint64_t site_kind_hash(uint64_t hash, site_kind kind) {
    uint64_t small = (uint64_t)kind.device << 32 | (uint64_t)kind.allocator << 24 |
                     (uint64_t)kind.role << 16 | kind.memory;
    hash = hash_word(hash, small);
    return kind.context ? hash_word(hash, (uintptr_t)kind.context) : hash;
}

// Whether the site has a Python frame on one of these lines of this function.
bool site_passes_through(uint32_t id, const char *file, const char *function, uint64_t first_line,
                         uint64_t last_line);

void site_visit_python_frames(uint32_t id, python_frame_visitor *visitor, void *context);

extern _Atomic(site **) site_chunks[1 << (SITE_ID_BITS - SITE_CHUNK_BITS)];

// Whoever gave the caller this ID has already synchronized with the site's creation.
static inline site *site_at(uint32_t id) {
    site **chunk = atomic_load_explicit(&site_chunks[id >> SITE_CHUNK_BITS], memory_order_relaxed);
    return chunk[id & ((1U << SITE_CHUNK_BITS) - 1)];
}

// Whether the site is in a forward or backward pass, and in no constructor. The ID says so, since
// this is asked for every tensor, where reading the site would miss the cache.
static inline bool site_uses_model(uint32_t id) {
    return id & 1;
}
