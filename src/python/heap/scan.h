// One pass over every object that the collector knows, recording who refers to whom.
#pragma once

#include "heap/graph.h"
#include "heap/suspects.h"

typedef struct {
    PyObject *watched;  // A tuple of types. Instances of them and of their subclasses are watched.
    PyObject *families; // A tuple of types. So is every type that shares their tp_traverse.
    PyObject *frames;   // As frames_running gave them, with no code run since.
    PyTypeObject *array_type;    // numpy.ndarray, or NULL.
    PyTypeObject *greenlet_type; // greenlet.greenlet, or NULL.
    word_set native_blocks;      // Objects that hold one of these addresses are suspects,
    word_set native_types;       // and so are the instances of these types.
    double seconds;
} scan_request;

// Runs no Python code and creates no object. On failure sets TimeoutError, MemoryError or
// NotImplementedError.
bool scan_heap(graph *heap, const scan_request *request);
