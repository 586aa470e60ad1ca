#include "heap/quiet.h"

#include "heap/gil.h"
#include "heap/interpreter.h"
#include "heap/signals.h"

// From Python 3.11.
__attribute__((weak)) void PyThreadState_EnterTracing(PyThreadState *thread);
__attribute__((weak)) void PyThreadState_LeaveTracing(PyThreadState *thread);
// In every supported release, though not in the stable ABI.
PyAPI_FUNC(PyObject *) PyInstanceMethod_New(PyObject *function);

// Calls of `quietly` may overlap on several threads. The last to end puts the collector back.
static int calls;
static _Thread_local int calls_here;
static bool was_enabled;

static PyObject *call_untraced(PyObject *const *given, Py_ssize_t count) {
    PyObject *arguments = PyTuple_New(count - 1);
    if (!arguments)
        return NULL;
    for (Py_ssize_t i = 1; i < count; i++)
        PyTuple_SetItem(arguments, i - 1, Py_NewRef(given[i]));
    if (PyThreadState_EnterTracing)
        PyThreadState_EnterTracing(PyThreadState_Get());
    PyObject *result = PyObject_CallObject(given[0], arguments);
    if (PyThreadState_LeaveTracing)
        PyThreadState_LeaveTracing(PyThreadState_Get());
    Py_DecRef(arguments);
    return result;
}

// Takes its arguments without a tuple, since making one could set off a collection.
static PyObject *quietly(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count) {
    if (count < 1)
        return PyErr_Format(PyExc_TypeError, "expected a function");
    if (calls++ == 0)
        was_enabled = PyGC_Disable();
    calls_here++;
    gc_generation *generations[GC_LISTS];
    PyObject *result = NULL;
    if (interpreter_check() && interpreter_generations(generations)) {
        int allocations = generations[0]->count;
        signals_hold();
        result = call_untraced(given, count);
        signals_release();
        generations[0]->count = allocations;
    }
    calls_here--;
    if (--calls == 0 && was_enabled)
        PyGC_Enable();
    return result;
}

static int call_quietly(void *function) {
    PyObject *result = quietly(NULL, (PyObject *[]){function}, 1);
    Py_DecRef(function);
    Py_DecRef(result);
    return result ? 0 : -1;
}

static PyObject *quietly_soon(PyObject *Py_UNUSED(module), PyObject *function) {
    if (Py_AddPendingCall(call_quietly, function) == 0)
        Py_IncRef(function);
    Py_RETURN_NONE;
}

static PyObject *call_held(PyObject *function, PyObject *arguments, PyObject *keywords) {
    signals_hold();
    PyObject *result = PyObject_Call(function, arguments, keywords);
    signals_release();
    return result;
}

static PyObject *uninterrupted(PyObject *Py_UNUSED(module), PyObject *function) {
    static PyMethodDef definition = {"uninterrupted", (PyCFunction)(void (*)(void))call_held,
                                     METH_VARARGS | METH_KEYWORDS, NULL};
    PyObject *plain = PyCFunction_New(&definition, function);
    PyObject *binding = plain ? PyInstanceMethod_New(plain) : NULL;
    Py_DecRef(plain);
    return binding;
}

// The other threads' calls will never end in the child.
static PyObject *after_fork(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    gil_prepare();
    signals_after_fork();
    if (calls > 0 && calls_here == 0 && was_enabled)
        PyGC_Enable();
    calls = calls_here;
    Py_RETURN_NONE;
}

static bool watch_forks(void) {
    static PyMethodDef definition = {"gpuleak_after_fork", after_fork, METH_NOARGS, NULL};
    PyObject *posix = PyImport_ImportModule("posix");
    PyObject *add = posix ? PyObject_GetAttrString(posix, "register_at_fork") : NULL;
    PyObject *call =
        add ? Py_BuildValue("(){sN}", "after_in_child", PyCFunction_New(&definition, NULL)) : NULL;
    PyObject *result =
        call ? PyObject_Call(add, PyTuple_GetItem(call, 0), PyTuple_GetItem(call, 1)) : NULL;
    bool added = result != NULL;
    Py_DecRef(result);
    Py_DecRef(call);
    Py_DecRef(add);
    Py_DecRef(posix);
    return added;
}

int quiet_add_functions(PyObject *module) {
    static PyMethodDef functions[] = {
        {"quietly", (PyCFunction)(void (*)(void))quietly, METH_FASTCALL, NULL},
        {"quietly_soon", quietly_soon, METH_O, NULL},
        {"uninterrupted", uninterrupted, METH_O, NULL},
        {NULL, NULL, 0, NULL},
    };
    return watch_forks() ? PyModule_AddFunctions(module, functions) : -1;
}
