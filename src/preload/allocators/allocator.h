// One descriptor for each allocator that stands between a program and its memory.
//
// To add one:
//  1. Add its row to ALLOCATORS, and write allocators/NAME.c, which defines NAME_allocator.
//  2. Put its hooks in that file, each EXPORTED under the real function's mangled name, and their
//     pattern in exports.map. A hook gets the real function from REAL (hooks/real.h). It enters
//     what is handed out with record_allocation(LAYER_TENSORS, ..., array_kind(ALLOCATOR_NAME,
//     device)) after the real call, and takes it out with ledger_remove before the real free.
//  3. In Python, _adapters/PACKAGE.py sets READS_MEMORY, and adds to scopes.checks a function that
//     gives the allocator's own figure to a counts.Check. That is compared with the live bytes
//     that were entered under this row, and a difference leaves the job unjudged.
//  4. _holders/PACKAGE_reader.py says what its arrays look like, with a row in _holders/readers.py.
//
// An allocator that reports to its adapter, as CuPy and Numba do, needs no hooks here, and one that
// has no reserve either needs no row.
#pragma once

#include "records/format.h"

// The first row that claims a block decides its role.
#define ALLOCATORS(A) A(jax) A(tensorflow) A(cupy) A(pytorch) A(pluggable) A(rmm) A(onnxruntime)

#define ALLOCATOR_CONSTANT(name) ALLOCATOR_##name,
typedef enum { NO_ALLOCATOR, ALLOCATORS(ALLOCATOR_CONSTANT) ALLOCATOR_COUNT } allocator_id;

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

#define ALLOCATOR_DECLARATION(name) extern const allocator name##_allocator;
ALLOCATORS(ALLOCATOR_DECLARATION)
