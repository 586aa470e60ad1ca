// Reads what frames refer to. Asking for f_locals would instead copy their variables into a dict
// that then keeps them alive. Slots are given as addresses, and are never followed.
#pragma once

#include <Python.h>
#include <stdbool.h>

// [(thread, code, variables, temporaries)] for every running frame, innermost first. `variables`
// has one address for each local, cell and free variable. `temporaries` has the value stack and the
// frame's other fields, and may include stale addresses.
PyObject *frames_running(void);

// Appends the same for a greenlet, if it is suspended, with its address for a thread.
bool frames_add_greenlet(PyObject *frames, PyTypeObject *base, PyObject *greenlet);

// [(thread, code)] for every running frame, innermost first.
PyObject *frames_stacks(void);

// Whether another thread may be stopped at an instruction that names this attribute. It does not
// look at which instruction that is, so it errs on the side of yes. It leaves no exception.
bool frames_others_may_be_at(const char *attribute);

// The `variables` of one frame object, running or not.
PyObject *frames_variables(PyObject *frame);
