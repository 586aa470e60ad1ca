// The module `_gpuleak`, through which the agent reaches the library. _gpuleak.pyi describes it.
#pragma once

#include <Python.h>

#include "preload/bridge.h"

extern const library_functions *library;

extern PyMethodDef bridge_methods[];
extern PyMethodDef run_function_methods[];

// Some releases' headers leave out the increment, which is wrong for the older ones.
#undef Py_RETURN_NONE
#define Py_RETURN_NONE return Py_NewRef(Py_None)
