// The bytes of a total, or of a cause, at each checkpoint of its gauge.
#pragma once

#include "judge/causes.h"

// Each gives an array with an item for each checkpoint, for the caller to free.
int64_t *series_of_floors(const gauge *total);
int64_t *series_of_bytes(const cause *subject);
int64_t *series_of_counts(const cause *subject);

// What the program's progress is measured by. Loading data before a training, or saving a model
// after it, may be most of the allocations and yet no step or pass.
typedef enum { CLOCK_STEPS, CLOCK_PASSES, CLOCK_WORK, CLOCK_COUNT } progress_clock;

typedef struct {
    trend trend;
    size_t first; // The checkpoints between which it rose.
    size_t last;
    bool fell; // After `last`, in the job's last quarter, as when main() returns.
} rise;

rise series_rise(const gauge *total, const int64_t *series, progress_clock clock,
                 int64_t tolerance);

// The same by any clock. Items at which it has not advanced are left out.
rise series_rise_along(const int64_t *readings, const int64_t *series, size_t length,
                       int64_t tolerance);
