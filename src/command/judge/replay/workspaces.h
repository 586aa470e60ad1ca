// Recognises the memory that NVIDIA's libraries keep for their own use.
#pragma once

#include "judge/replay/process.h"

typedef struct {
    const char *name;
    holder_kind holder;
} workspace_kind;

// NULL for any other memory.
const workspace_kind *workspace_at(const process *one, size_t site);

// Whether its blocks look like what CUB's caching allocator keeps for reuse, as under XGBoost.
bool workspace_is_cubs_cache(const process *one, size_t site);

// The most that each such site held, summed.
int64_t workspace_cubs_cache_bytes(const process *one);

// Whether the site makes PyTorch's fixed pool of streams, or loads a library's own kernels.
bool workspace_is_librarys_object(const process *one, size_t site);
