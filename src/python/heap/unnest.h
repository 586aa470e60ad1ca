// Frees long chains of an extension's objects without recursing. _heap.pyi describes the function.
#pragma once

#include <Python.h>

PyObject *unnest_freeing(PyObject *module, PyObject *class);
