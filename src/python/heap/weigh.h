// Finds where in the heap the host memory is. _heap.pyi describes the function.
#pragma once

#include <Python.h>

// Adds `weigh` to the module. Returns -1 on failure.
int weigh_add_functions(PyObject *module);
