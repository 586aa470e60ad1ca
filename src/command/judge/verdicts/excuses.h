// The one table of reasons for which memory that rises is no leak. Each has evidence, and covers
// the rise up to some level.
#pragma once

#include "judge/inventory/causes.h"

#define COVERS_ALL INT64_MAX

typedef struct {
    int64_t level;     // Zero if the evidence is lacking.
    const char *words; // For the report. NULL where there is nothing to tell.
} cover;

// The best for a cause that has its rise and its bytes. `bytes` is its series.
cover excuses_find(const cause *subject, const int64_t *bytes);

// The one that needs no rise: a limit that the holder declares.
cover excuses_declared(const cause *subject);

// Whether the program came to the cause's sites too seldom for a rise to be a leak.
bool excuses_is_seldom(const cause *subject);
