// A site's frames as the report shows them, split at the user's own line.
#pragma once

#include "advice/frameworks.h"
#include "judge/replay/process.h"

// The site, with its allocated_at and allocated_inside.
const alloc_site *stacks_split(process *one, size_t site);

// Equal for the same lines of the same code, in any process of the sweep. Who called the run
// function makes no difference.
uint64_t stacks_identity(const process *one, size_t site);

// The same, but of the user's frames alone if there are any. A `portable` hash leaves out lines and
// folders, which change between versions and machines.
uint64_t stacks_hash_own_frames(process *one, size_t site, bool portable);

// Of memory that has no holder to be known by.
uint64_t stacks_fingerprint(process *one, size_t site);

// Whether the native function that called CUDA has this in its name.
bool stacks_is_asked_by(const process *one, size_t site, const char *function);

// The innermost on its stack that has advice of its own, or NULL.
const framework *stacks_framework(const process *one, size_t site);

// Whether a frame's file has this in its path, and its function this name unless that is NULL.
bool stacks_has_frame(const process *one, size_t site, const char *path, const char *function);
