// What the memory at a peak is, and who holds it.
#pragma once

#include "judge/replay/process.h"

// The first four are the columns of a `kinds` record.
typedef enum {
    KIND_WEIGHTS,
    KIND_GRADIENTS,
    KIND_STATE,
    KIND_SAVED,
    KIND_LIBRARIES,
    KIND_ROUNDING,
    KIND_IN_FLIGHT,
    KIND_OTHER,
    PEAK_KINDS,
} peak_kind;

typedef struct {
    int64_t of[PEAK_KINDS];
} kind_sizes;

// A profile, with each row split by kind.
typedef struct {
    process *owner;
    const profile *held;
    share_list *holders; // Of each row, largest first.
    kind_sizes *rows;
    kind_sizes sum;
} peak_contents;

// `then` is what a search found at that very moment, or NULL.
peak_contents contents_split(process *one, const profile *held, const holdings *then);

// Fills in `contains` and `pieces`.
void contents_list(report_peak *peak, const peak_contents *split);
