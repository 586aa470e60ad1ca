// Keeps the roster told, roughly, of the most memory that this process has held. A process that is
// killed or outlives its run cannot be asked later.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "records/format.h"

// The smallest allocation of each kind that is worth a look at the totals.
extern _Atomic uint64_t holdings_notable_size[MEMORY_KINDS];

void holdings_take_stock(void);

static inline bool holdings_is_notable(memory_kind memory, uint64_t size) {
    return size >= atomic_load_explicit(&holdings_notable_size[memory], memory_order_relaxed);
}

static inline void holdings_count_allocation(memory_kind memory, uint64_t size) {
    if (holdings_is_notable(memory, size))
        holdings_take_stock();
}

// What is in use now, without reserve.
typedef struct {
    int64_t cpu_bytes;
    int64_t gpu_bytes;
    bool used_gpu;
} holdings;
holdings holdings_now(void);

// Any use of a GPU counts, since its context takes memory too; CPU tensors, from the tolerance up.
bool holdings_matter(holdings held);

// Records how the process ended, if the roster knows it. Uses no heap.
void holdings_leave(int exit_code);

// `inherits` says that the child shares memory that matters. The CPU tensors of such a child, a
// DataLoader worker as a rule, are not followed.
void holdings_after_fork(bool inherits);
