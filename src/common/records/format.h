// The limits and names that journals' writers and reader share. vocabulary.h has the records.
#pragma once

#include <stdbool.h>

#include "records/roles.h"

enum {
    JOURNAL_FORMAT = 1,
    JOURNAL_LONGEST_LINE = 1 << 20,
    JOURNAL_DEEPEST_NESTING = 16,
    MOST_DEVICES = 64,
    BUSY_SITES = 4, // How many a checkpoint names, of the sites that allocated in its window.
};

#define JOURNAL_SUFFIX ".jsonl"
#define HOST_SUFFIX "-host" JOURNAL_SUFFIX

#define JOURNAL_DELETED "it or its folder was deleted"

// Takes the folder and the cause.
#define JOURNAL_LOST                                                                             \
    "Records were lost: the journal in %s could not be written (%s). Make sure that the folder " \
    "stays in place and has room, and run the sweep again."

// A process numbers its runs from 1.
enum {
    RUN_BITS = 28,
    RUN_SETUP = 0,
    RUN_UNKNOWN = (1 << RUN_BITS) - 1, // Runs overlapped, and the thread had none of its own.
};

// The columns of a `peak` record's rows.
enum {
    PEAK_SITE,
    PEAK_BYTES,
    PEAK_COUNT,
    PEAK_FREED_IN_PASS,
    PEAK_FREED_BEFORE,
    PEAK_BELOW,
    PEAK_IS_BACKWARD,
    PEAK_COLUMNS,
};

// Savings are looked for in a peak of so many times the tolerance. A site that only allocates while
// use is under this part of the peak is not journaled for that.
enum { PEAK_TOLERANCES = 16, PEAK_LOW_DIVISOR = 32 };

// Late imports, allocators' slack and libraries' caches come and go below this.
enum { HOST_TOLERANCE = 64 << 20 };

// CUDA loads a kernel as it is first used. All those of the usual libraries come to this, on the
// GPU and again on the host.
enum { MOST_CODE_BYTES = 1 << 30 };

// The ledger has the first three. The rest of a process's own memory is only ever a total.
typedef enum { MEMORY_CPU, MEMORY_PINNED, MEMORY_DEVICE, MEMORY_KINDS, MEMORY_HOST } memory_kind;

// The totals that are kept apart: CPU memory, pinned memory, and each device's.
enum { MOST_GAUGES = MEMORY_KINDS - 1 + MOST_DEVICES };

static inline unsigned gauge_index(memory_kind memory, int device) {
    _Static_assert(MEMORY_DEVICE == MEMORY_KINDS - 1, "the devices' gauges come last");
    return memory + (memory == MEMORY_DEVICE ? (unsigned)device : 0);
}

static inline const char *memory_name(memory_kind memory) {
    return (const char *const[]){"cpu", "pinned", "device", "", "host"}[memory];
}

// What kind of call a site is in. That says how to count the times that the program came to it.
typedef enum {
    ORIGIN_DIRECT,      // Each allocation is one time.
    ORIGIN_FORWARD,     // A model's forward pass.
    ORIGIN_CONSTRUCTOR, // Such as a model's, which makes many layers in one call.
    ORIGIN_BATCH, // A library's call that goes through a whole model, to load, move or update it.
    ORIGIN_COUNT,
} site_origin;

// A call that has been made this often is no longer set-up.
enum { FEWEST_CALLS = 6 };

static inline const char *origin_name(site_origin origin) {
    return (const char *const[]){"direct", "forward", "constructor", "batch"}[origin];
}
