// Tells, from who asked for it, whether a driver's block backs an allocator's pool.
#pragma once

#include "stack/native.h"

// Until it is given NO_ALLOCATOR, all that this thread takes from the driver or from another pool
// is the owner's reserve. For a pool that says when it grows, and reports what it hands out.
void pools_fill_for(allocator_id owner);

// The answer below depends on this as well as on the frames, so a cache of answers must too.
bool pools_is_filling(void);

// Settles the role and the allocator of a block that is FROM_DRIVER. `frames` are those of `whole`
// up to the interpreter.
site_kind pools_settle(site_kind asked, site_frame *const *frames, size_t depth,
                       const native_stack *whole);

// The frame that called CUDA, if it is in a library whose name begins so. Otherwise NULL.
const site_frame *pools_caller_in(const char *library, site_frame *const *frames, size_t depth);

// NO_ALLOCATOR if no descriptor has this name.
allocator_id pools_allocator_named(const char *name);
