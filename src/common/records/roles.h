// The part that a site's memory plays, and what follows from it. Code that makes a site names a
// role. Code that reads one asks role_is() for a trait.
#pragma once

#include <stdbool.h>

typedef enum {
    POOL_BACKING = 1 << 0,   // No part of any total, run or search: it is shown but never accused.
    HANDED_OUT = 1 << 1,     // By an allocator, whose own figure counts it.
    FROM_DRIVER = 1 << 2,    // A block of its own, which no known allocator has claimed.
    SELF_EXPLAINED = 1 << 3, // Its stack says what it is, so no search looks for its holder.
    MAYBE_IDLE = 1 << 4,     // In use only if a search finds a holder.
    PRIVATE_POOL = 1 << 5,   // Idle memory that one object keeps to itself.
    CUDA_OBJECT = 1 << 6,    // It is counted, and has no size.
} role_trait;

// clang-format off
#define ROLES(R) \
    R(TENSOR, "tensor", HANDED_OUT)                        /* PyTorch's. */ \
    R(WORKSPACE, "workspace", HANDED_OUT | SELF_EXPLAINED) /* PyTorch keeps it for cuBLAS. */ \
    R(ARRAY, "array", HANDED_OUT)                          /* Any other allocator's. */ \
    R(BLOCK, "block", FROM_DRIVER) \
    R(RESERVE, "reserve", POOL_BACKING) \
    R(HELD, "held", PRIVATE_POOL)                          /* Such as a CUDA graph's pool. */ \
    R(SLOT, "slot", MAYBE_IDLE)                            /* A cache lends it whole. */ \
    R(STREAM, "stream", CUDA_OBJECT) \
    R(GRAPH, "graph", CUDA_OBJECT) \
    R(MODULE, "module", CUDA_OBJECT) \
    R(POOL, "pool", CUDA_OBJECT) \
    R(CONTEXT, "context", CUDA_OBJECT) \
    R(COUNT, "", 0) \
    R(STREAM_BLOCK, "", FROM_DRIVER) /* Stream-ordered, and yet to be decided. Never stored. */
// clang-format on

#define ROLE_CONSTANT(constant, name, traits) ROLE_##constant,
#define ROLE_NAME(constant, name, traits) name,
#define ROLE_TRAITS(constant, name, traits) traits,

typedef enum { ROLES(ROLE_CONSTANT) } memory_role;

static inline const char *role_name(memory_role role) {
    return (const char *const[]){ROLES(ROLE_NAME)}[role];
}

// Whether it has any of these traits.
static inline bool role_is(memory_role role, unsigned traits) {
    static const unsigned char of_role[] = {ROLES(ROLE_TRAITS)};
    return of_role[role] & traits;
}
