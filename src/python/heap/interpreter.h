// The parts of CPython's object model that the stable ABI hides. They are the same from 3.10 to
// 3.15 in 64-bit builds with the GIL, and interpreter_check compares them with the public API.
#pragma once

#include <Python.h>
#include <stdbool.h>
#include <stdint.h>

// In every supported release, though not in the stable ABI.
PyAPI_FUNC(PyThreadState *) PyInterpreterState_ThreadHead(PyInterpreterState *interpreter);
PyAPI_FUNC(PyThreadState *) PyThreadState_Next(PyThreadState *thread);

// Precedes every object that the collector knows. The low bits of both words are its flags.
typedef struct {
    uintptr_t next; // 0 when the object is not tracked.
    uintptr_t previous;
} gc_header;

enum { GC_FLAG_BITS = 3, GC_LISTS = 4, GC_FROZEN_LIST = 3 };

typedef struct {
    gc_header list;
    int threshold;
    int count;
} gc_generation;

typedef struct {
    PyVarObject head;
    const char *name;
    Py_ssize_t basic_size;
    Py_ssize_t item_size;
    char before_flags[120];
    unsigned long flags;
    const char *doc;
    traverseproc traverse;
    char before_is_gc[136];
    inquiry is_gc;
} type_fields;

// Sets an exception and returns false if this interpreter is not laid out as described here.
bool interpreter_check(void);

int interpreter_minor(void);

// The three generations, youngest first, then the objects that gc.freeze() set aside.
bool interpreter_generations(gc_generation *generations[GC_LISTS]);

static inline const type_fields *fields_of(const PyTypeObject *type) {
    return (const type_fields *)type;
}

static inline gc_header *header_of(PyObject *object) {
    return (gc_header *)object - 1;
}

static inline gc_header *header_after(const gc_header *header) {
    return (gc_header *)(header->next & ~(uintptr_t)GC_FLAG_BITS); // NOLINT(*-no-int-to-ptr)
}

static inline gc_header *header_before(const gc_header *header) {
    return (gc_header *)(header->previous & ~(uintptr_t)GC_FLAG_BITS); // NOLINT(*-no-int-to-ptr)
}

static inline bool has_gc_header(PyObject *object) {
    const type_fields *type = fields_of(Py_TYPE(object));
    return (type->flags & Py_TPFLAGS_HAVE_GC) && (!type->is_gc || type->is_gc(object));
}

// Negative for an immortal object. From 3.14 the upper half of the field holds flags.
static inline int32_t reference_count(const PyObject *object) {
    return (int32_t)object->ob_refcnt;
}
