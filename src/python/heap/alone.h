// Calls our Python code while no other thread runs any. _heap.pyi describes each function.
#pragma once

#include <Python.h>

// Adds `alone`, `why_not_alone` and `is_any_alone` to the module. Returns -1 on failure.
int alone_add_functions(PyObject *module);
