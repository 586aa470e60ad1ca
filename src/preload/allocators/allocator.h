// One descriptor for each allocator that stands between a program and its memory.
//
// To add one:
//  1. Add its row to ALLOCATORS, and write allocators/NAME.c, which defines NAME_allocator, and
//     NAME_listener if it needs one.
//  2. Put its hooks in that file, each EXPORTED under the real function's mangled name, and their
//     pattern in exports.map. A hook gets the real function from REAL (hooks/real.h). It enters
//     what is handed out with record_allocation(LAYER_TENSORS, ..., array_kind(ALLOCATOR_NAME,
//     device)) after the real call, and takes it out with ledger_remove before the real free.
//  3. In Python, _adapters/PACKAGE.py sets READS_MEMORY, and adds to scopes.checks a function that
//     gives the allocator's own figure to a counts.Check. That is compared with the live bytes
//     that were entered under this row, and a difference leaves the job unjudged.
//  4. _holders/PACKAGE_reader.py says what its arrays look like, with a row in _holders/readers.py.
//  5. Advice in its own words is a row in command/advice/frameworks.c.
//
// An allocator that reports to its adapter, as CuPy and Numba do, needs no hooks here, and one that
// has no reserve either needs no row.
#pragma once

#include <stdint.h>

#include "records/format.h"

typedef enum {
    IS_ARENA = 1 << 0,    // Its reserve is kept even when it is empty.
    MANY_POOLS = 1 << 1,  // The program makes as many as it likes.
    SERVES_CPP = 1 << 2,  // Also in programs with no Python, which have only native frames.
    TELLS_AGENT = 1 << 3, // Its adapter hears of a failed request, and reports it after a search.
} allocator_trait;

// The first row that claims a block decides its role.
// clang-format off
#define ALLOCATORS(A) \
    A(jax, IS_ARENA) \
    A(tensorflow, IS_ARENA | TELLS_AGENT) \
    A(cupy, 0) \
    A(pytorch, 0) /* It tells the agent too, but only of a ROLE_TENSOR. */ \
    A(pluggable, IS_ARENA | MANY_POOLS) \
    A(rmm, IS_ARENA | MANY_POOLS | SERVES_CPP) \
    A(onnxruntime, IS_ARENA)
// clang-format on

#define ALLOCATOR_CONSTANT(name, traits) ALLOCATOR_##name,
typedef enum { NO_ALLOCATOR, ALLOCATORS(ALLOCATOR_CONSTANT) ALLOCATOR_COUNT } allocator_id;

// The trait's allocators fold into one constant, since a hook may ask for every tensor.
static inline bool allocator_has(allocator_id id, allocator_trait trait) {
#define ALLOCATOR_BIT(name, traits) | (((traits)&trait) != 0) << ALLOCATOR_##name
    return (0 ALLOCATORS(ALLOCATOR_BIT)) >> id & 1;
}

// A block that the driver has been asked for, with one of the allocator's libraries on the stack.
typedef struct {
    memory_kind memory;
    bool is_stream_ordered;
    const char *library;  // The first of the descriptor's that is on the stack.
    bool is_direct;       // That library called CUDA itself.
    void *const *returns; // The stack's return addresses, innermost first.
    int depth;
} block_request;

typedef struct {
    const char *name;         // As users know it, and as the adapter's Check gives it.
    const char *libraries[5]; // How their files' names begin. NULL after the last.
    // Which blocks are its reserve. ROLE_BLOCK claims nothing, and leaves the block to be judged as
    // it is. It is asked once for each stack, inside a hook.
    memory_role (*role_of)(const block_request *request);
} allocator;

// NAME_listener is optional: its address is NULL unless the allocator's file defines it.
typedef struct {
    void (*note_free)(uint64_t address); // Before the program gives any block back to CUDA.
    // Whether its hooks call record_end_error once a failed request's error has been handled.
    bool (*confirms_failures)(void);
} allocator_listener;

#define ALLOCATOR_DECLARATION(name, traits)  \
    extern const allocator name##_allocator; \
    extern const allocator_listener name##_listener __attribute__((weak, visibility("hidden")));
ALLOCATORS(ALLOCATOR_DECLARATION)
