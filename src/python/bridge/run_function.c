// Picks the calls of the run function out of all that the interpreter reports. It is C so that
// other code pays next to nothing, and so that torch.compile finds no frame of ours to trace.
#include "bridge/module.h"

#include "layout.h"

// Set once, by watch_name.
static PyObject *wanted_name; // Interned, as code objects' names nearly always are.
static const python_layout *layout;

bool run_function_has_name(PyObject *code) {
    PyObject *name = layout ? Py_NewRef(*(PyObject **)((char *)code + layout->code_name))
                            : PyObject_GetAttrString(code, "co_name");
    bool wanted = name == wanted_name ||
                  (name && PyUnicode_GetLength(name) == PyUnicode_GetLength(wanted_name) &&
                   PyUnicode_Compare(name, wanted_name) == 0);
    Py_XDECREF(name);
    return wanted;
}

static PyObject *watch_name(PyObject *module, PyObject *args) {
    (void)module;
    if (!PyArg_ParseTuple(args, "U", &wanted_name))
        return NULL;
    Py_INCREF(wanted_name);
    PyUnicode_InternInPlace(&wanted_name);
    if (python_reader_start())
        layout = python_layout_of((int)strtol(Py_GetVersion() + 2, NULL, 10));
    Py_RETURN_NONE;
}

// `context` is (handler, answer for other code). The arguments are a sys.monitoring event's.
static PyObject *monitor(PyObject *context, PyObject *const *args, Py_ssize_t count) {
    if (count > 0 && run_function_has_name(args[0]))
        return PyObject_CallFunctionObjArgs(PyTuple_GetItem(context, 0), args[0], NULL);
    return Py_NewRef(PyTuple_GetItem(context, 1));
}

static PyObject *monitor_for(PyObject *module, PyObject *args) {
    (void)module;
    static PyMethodDef definition = {"gpuleak_monitor", (PyCFunction)(void (*)(void))monitor,
                                     METH_FASTCALL, NULL};
    return PyCFunction_New(&definition, args);
}

// From 3.12.
__attribute__((weak, visibility("default"))) int PyCode_AddWatcher(int (*)(int event, PyObject *));
enum { CODE_CREATED = 0 };

static PyObject *code_handler;

static int on_code_event(int event, PyObject *code) {
    if (event != CODE_CREATED || !run_function_has_name(code))
        return 0;
    PyObject *result = PyObject_CallFunctionObjArgs(code_handler, code, NULL);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static PyObject *watch_new_code(PyObject *module, PyObject *handler) {
    (void)module;
    if (!PyCode_AddWatcher)
        return PyErr_Format(PyExc_NotImplementedError, "this Python has no code watchers");
    code_handler = Py_NewRef(handler);
    return PyCode_AddWatcher(on_code_event) < 0 ? NULL : Py_NewRef(Py_None);
}

PyMethodDef run_function_methods[] = {
    {"watch_name", watch_name, METH_VARARGS, NULL},
    {"monitor_for", monitor_for, METH_VARARGS, NULL},
    {"watch_new_code", watch_new_code, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
