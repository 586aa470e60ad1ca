// What the growth of host memory between two splits consists of.
#pragma once

#include "judge/replay/process.h"

// Besides the holders that a search has named.
typedef enum {
    PART_COPIED,  // Pages that a forked child and its parent no longer share.
    PART_MALLOC,  // In use, and by no Python object or tensor.
    PART_IDLE,    // Freed, and not given back by glibc.
    PART_MAPPED,  // From the kernel by another way than malloc.
    PART_TOUCHED, // Allocated before, and only now written to, as in a buffer from numpy.zeros().
    PART_UNSPLIT,
    HOST_PARTS,
} host_part;

typedef struct {
    int64_t rise;
    int64_t parts[HOST_PARTS];
    double scale; // From the holders' growth to resident pages. At most 2.
} host_shares;

// An empty one, if there is none.
const host_split *host_last_split(const process *one);

// What is in use from malloc, and by no Python object or tensor.
int64_t host_parts_native(const host_split *at);

// Between this split and the one before it. The rise is zero if there is no such split, or the two
// cannot be compared.
host_shares host_parts_before(const process *one, size_t split);
