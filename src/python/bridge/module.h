// The module `_gpuleak`, through which the agent reaches the library. _gpuleak.pyi describes it.
#pragma once

#include <Python.h>

#include "agent_interface.h"

extern const agent_interface *library;

// Checks this interpreter's layout against its public API. False if they differ. Needs the GIL, and
// a Python frame on the stack.
bool python_reader_start(void);

// Whether this code object has the run function's name.
bool run_function_has_name(PyObject *code);

// Adds the types that the methods return. False with an exception.
bool methods_add_types(PyObject *bridge);

extern PyMethodDef bridge_methods[];
extern PyMethodDef census_methods[];
extern PyMethodDef mark_methods[];
extern PyMethodDef run_function_methods[];
extern PyMethodDef safe_point_methods[];

// Has the agent called soon, and does not wait for that.
void safe_points_ask(void);

// Waits for a call of the agent on a thread of ours, and allows no more.
void safe_points_close(void);

// With the GIL held, after all our other work at exit.
void daemon_threads_prepare_exit(void);

// Some releases' headers leave out the increment, which is wrong for the older ones.
#undef Py_RETURN_NONE
#define Py_RETURN_NONE return Py_NewRef(Py_None)
