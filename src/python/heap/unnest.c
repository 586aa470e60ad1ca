#include "heap/unnest.h"

#include <stdbool.h>
#include <stdlib.h>

enum { DEEPEST = 50 };

// How a PyTypeObject begins in every CPython.
typedef struct {
    PyVarObject header;
    const char *name;
    Py_ssize_t basic_size;
    Py_ssize_t item_size;
    destructor dealloc;
} type_start;

typedef struct waiting {
    PyObject *object;
    struct waiting *next;
} waiting;

static destructor original;
static _Thread_local int depth;
static _Thread_local waiting *put_off;

// All is freed before the outermost call returns, so the program cannot tell.
static void free_in_turn(PyObject *object) {
    waiting *entry = depth < DEEPEST ? NULL : malloc(sizeof *entry);
    if (entry) {
        PyObject_GC_UnTrack(object);
        *entry = (waiting){object, put_off};
        put_off = entry;
        return;
    }
    depth++;
    original(object);
    while (depth == 1 && put_off) {
        waiting first = *put_off;
        free(put_off);
        put_off = first.next;
        original(first.object);
    }
    depth--;
}

PyObject *unnest_freeing(PyObject *Py_UNUSED(module), PyObject *class) {
    unsigned long flags = PyType_Check(class) ? PyType_GetFlags((PyTypeObject *)class) : 0;
    // A class that is written in Python has the interpreter's own guard.
    bool is_native = (flags & Py_TPFLAGS_HAVE_GC) && !(flags & Py_TPFLAGS_HEAPTYPE);
    type_start *type = (type_start *)class;
    if (is_native && (!original || type->dealloc == original)) {
        original = type->dealloc;
        type->dealloc = free_in_turn;
    }
    return Py_NewRef(Py_None);
}
