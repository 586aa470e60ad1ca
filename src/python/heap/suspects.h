// Objects that may own native memory: those that hold the address of a block, and those of a type
// whose methods have asked for one. Asking creates no object and runs no Python code.
#pragma once

#include "heap/interpreter.h"

// Sorted.
typedef struct {
    uint64_t *items;
    size_t count;
} word_set;

// The caller frees `set->items` with PyMem_Free, whatever the outcome.
bool word_set_read(PyObject *list, word_set *set);
bool word_set_has(word_set set, uint64_t word);

// Where the instances of a type could hold an address.
typedef enum {
    HOLDS_NONE,
    HOLDS_AS_INT,
    HOLDS_IN_STRUCT,
    HOLDS_IN_CPP_OBJECT, // pybind11's instances only point to theirs.
} holding;

holding suspects_holding(PyTypeObject *type);

enum { MOST_HELD_ADDRESSES = 128 };

// Returns how many of the blocks' addresses it holds, and puts them in `held`.
size_t suspects_addresses(PyObject *object, holding how, word_set blocks,
                          uint64_t held[MOST_HELD_ADDRESSES]);
