// What a stack says of how often the program has come to it. A site in a deep model allocates
// dozens of times in a single call, so its own count says little.
#pragma once

#include <stddef.h>

#include "ledger/frames.h"
#include "records/format.h"

// One place in the program that calls a model or a constructor. The sites within it share this.
typedef struct {
    interned node;
    _Atomic uint32_t sites;
    int64_t times; // How often it has been called, as far as is known. Under the boundary lock.
} site_call;

typedef struct {
    site_origin origin;
    site_call *call; // Or NULL.
    bool opens_call;
    bool uses_model; // See site_uses_model.
} stack_origin;

// Once for each new site, which it counts among its call's. Each kind of memory has its own calls.
stack_origin origins_classify(uint64_t kind_hash, site_frame *const *frames, size_t depth);
