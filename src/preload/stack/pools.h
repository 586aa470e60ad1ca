// Tells, from who asked for it, whether a driver's block backs a framework's pool.
#pragma once

#include "stack/native.h"

// While it is on, the blocks that this thread asks for are reserve. For a pool that says when it
// grows, and reports what it hands out.
void pools_filling(bool on);

// The agent lists JAX's arrays, so its arena is no blind spot.
void pools_open_arenas(void);

// Whether JAX takes each array on a GPU straight from the driver, where the hooks count it.
bool pools_arena_is_off(void);

// `asked` is ROLE_BLOCK or ROLE_STREAM_BLOCK, and `frames` are those of `whole` up to the
// interpreter.
memory_role pools_role_of(memory_kind memory, memory_role asked, site_frame *const *frames,
                          int depth, const native_stack *whole);

// Where PyTorch's allocator asked the driver for this site's blocks. NULL if it was other code.
const site_frame *pools_frame_in_pytorch(const site *place);

// The answer depends on this as well as on the frames, so a cache of answers must too.
bool pools_is_filling(void);
