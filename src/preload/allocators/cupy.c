// CuPy. Its adapter hears of each array on a GPU, and says when the pool grows.
#include "allocators/allocator.h"

// Its pool of pinned memory has no hook.
static memory_role role_of(const block_request *request) {
    return request->memory == MEMORY_PINNED ? ROLE_RESERVE : ROLE_BLOCK;
}

const allocator cupy_allocator = {"CuPy", {"pinned_memory.cpython"}, role_of};
