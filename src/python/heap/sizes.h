// How much host memory one object takes, with the buffer that it owns.
#pragma once

#include "heap/interpreter.h"

typedef enum { FORM_FIXED, FORM_ITEMS, FORM_TEXT, FORM_LIST, FORM_ASKED, FORM_ARRAY } size_form;

// What is the same for all instances of a type.
typedef struct {
    PyTypeObject *type;
    size_form form;
    bool is_container; // To the collector.
    bool is_dict;
    bool is_class;
    bool is_measured; // The caller knows of more that it owns.
    size_t bytes;     // With all that precedes it.
    PyCFunction size_of;
    size_t smallest_table; // Of a dict, once one has been asked.
} type_size;

// As in the arguments of _heap.weigh.
typedef struct {
    PyObject *sized;
    PyTypeObject *array_type; // Or NULL.
    PyObject *measured;
} size_rules;

type_size sizes_of_type(PyTypeObject *type, const size_rules *rules);

// Up to this size, a block is from Python's own arenas and not from malloc.
enum { SMALL_BLOCK = 512, BLOCK_GRAIN = 16 };

static inline size_t sizes_block(size_t bytes, int64_t *in_malloc) {
    bytes = (bytes + BLOCK_GRAIN - 1) / BLOCK_GRAIN * BLOCK_GRAIN;
    *in_malloc += bytes > SMALL_BLOCK ? (int64_t)bytes : 0;
    return bytes;
}

// For any form but the fixed one. Runs no Python code, and creates no container.
size_t sizes_of_varying(type_size *kind, PyObject *object, int64_t *in_malloc);

// Also adds the part that is from malloc to `in_malloc`.
static inline size_t sizes_of(type_size *kind, PyObject *object, int64_t *in_malloc) {
    return kind->form == FORM_FIXED ? sizes_block(kind->bytes, in_malloc)
                                    : sizes_of_varying(kind, object, in_malloc);
}
