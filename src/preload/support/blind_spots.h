// What this process could not see. Any code may add to the list, hooks included: it takes no lock
// and no heap. The next boundary writes the new entries to the journal.
#pragma once

#include <stdbool.h>

#include "support/hot_path.h"

typedef enum { STILL_JUDGED, UNJUDGED } blind_spot_weight;

// A sentence that names the cause and the remedy. Repeats are dropped.
RARE_PATH __attribute__((format(printf, 2, 3))) void blind_spot(blind_spot_weight weight,
                                                                const char *format, ...);

// For a failure of ours: also warns on stderr, once.
__attribute__((format(printf, 2, 3))) void blind_spot_warn(blind_spot_weight weight,
                                                           const char *format, ...);

// One of our own allocations failed, and a record was lost with it.
RARE_PATH void blind_spot_no_memory(void);

// Yields each entry once. Calls must not overlap.
bool blind_spots_take(const char **text, blind_spot_weight *weight);

// A forked child has its own journal, which needs the entries too.
void blind_spots_after_fork(void);
