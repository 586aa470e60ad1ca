// A fence with a cheap side, for hooks, and a dear side, for boundaries.
//
// One thread calls fence_raise and then loads X. Another stores to X, calls fence_all_threads and
// then loads the flag. If those accesses are sequentially consistent, at least one of the two
// threads sees what the other stored.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "support/hot_path.h"

extern atomic_bool fence_is_asymmetric;

// Until this has run, and where the kernel lacks membarrier, fence_raise pays for a full fence.
void fence_prepare(void);

static inline void fence_raise(atomic_bool *flag) {
    atomic_store_explicit(flag, true, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    if (RARELY(!atomic_load(&fence_is_asymmetric)))
        atomic_store(flag, true);
}

// Releases what was done under the flag to whoever loads it as false.
static inline void fence_lower(atomic_bool *flag) {
    atomic_store_explicit(flag, false, memory_order_release);
}

void fence_all_threads(void);
