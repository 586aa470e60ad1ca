// The objects on the collector's lists that a walk did not come to.
#pragma once

#include "heap/interpreter.h"
#include "heap/seen.h"

typedef struct {
    PyObject *object; // NULL in an empty slot.
    int32_t explained;
} unreached_object;

typedef struct {
    region storage;
    unreached_object *slots;
    size_t slot_count;
} unreached_table;

// False if the set's budget is spent. The caller frees the storage.
bool unreached_find(unreached_table *table, gc_generation *generations[GC_LISTS], seen_set *seen);

// Otherwise only other unreached objects refer to it, and it is garbage unless they are held.
static inline bool unreached_is_held(const unreached_object *entry) {
    return entry->explained != reference_count(entry->object);
}
