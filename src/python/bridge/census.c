// For a library whose arrays are listed rather than hooked: counts them as they are made, asks for
// a safe point when the next census is due, and passes on what that finds.
#include "bridge/module.h"

enum { TYPE_ALLOC = 304 }; // The same in all supported releases.

// A request is not answered where that would be unsafe, so it is repeated this many arrays later.
enum { RETRY_AFTER = 8 };

// Under the GIL.
static allocfunc real_alloc;
static unsigned long long made;
static unsigned long long due;

static PyObject *counting_alloc(PyTypeObject *type, Py_ssize_t items) {
    if (++made >= due) {
        due = made + RETRY_AFTER;
        safe_points_ask();
    }
    return real_alloc(type, items);
}

static PyObject *count_arrays(PyObject *Py_UNUSED(module), PyObject *type) {
    allocfunc *slot = (allocfunc *)((char *)type + TYPE_ALLOC);
    if (real_alloc || !PyType_Check(type) ||
        (void *)*slot != PyType_GetSlot((PyTypeObject *)type, Py_tp_alloc))
        return PyErr_Format(PyExc_TypeError, "its arrays cannot be counted");
    real_alloc = *slot;
    *slot = counting_alloc;
    library->open_arenas();
    Py_RETURN_NONE;
}

static PyObject *arrays_made(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromUnsignedLongLong(made);
}

static PyObject *census_at(PyObject *Py_UNUSED(module), PyObject *args) {
    return PyArg_ParseTuple(args, "K", &due) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *census_site(PyObject *Py_UNUSED(module), PyObject *args) {
    int device = 0;
    PyObject *list = NULL;
    if (!PyArg_ParseTuple(args, "iO!", &device, &PyList_Type, &list))
        return NULL;
    python_frame frames[PYTHON_MOST_FRAMES];
    Py_ssize_t depth = 0;
    for (; depth < PyList_Size(list) && depth < PYTHON_MOST_FRAMES; depth++)
        if (!PyArg_ParseTuple(PyList_GetItem(list, depth), "ysi", &frames[depth].file,
                              &frames[depth].function, &frames[depth].line))
            return NULL;
    return PyLong_FromUnsignedLong(library->census_site(device, frames, (size_t)depth));
}

static PyObject *census_found(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long address = 0;
    unsigned long long size = 0;
    unsigned site = 0;
    if (!PyArg_ParseTuple(args, "KKI", &address, &size, &site))
        return NULL;
    return PyBool_FromLong(library->census_found(address, size, site));
}

static PyObject *census_moved(PyObject *Py_UNUSED(module), PyObject *args) {
    unsigned long long from = 0;
    unsigned long long to = 0;
    if (!PyArg_ParseTuple(args, "KK", &from, &to))
        return NULL;
    return PyBool_FromLong(library->census_moved(from, to));
}

static PyObject *census_done(PyObject *Py_UNUSED(module), PyObject *args) {
    int device = 0;
    long long unseen = 0;
    if (!PyArg_ParseTuple(args, "iL", &device, &unseen))
        return NULL;
    library->census_done(device, unseen);
    Py_RETURN_NONE;
}

PyMethodDef census_methods[] = {
    {"count_arrays", count_arrays, METH_O, NULL},
    {"arrays_made", arrays_made, METH_NOARGS, NULL},
    {"census_at", census_at, METH_VARARGS, NULL},
    {"census_site", census_site, METH_VARARGS, NULL},
    {"census_found", census_found, METH_VARARGS, NULL},
    {"census_moved", census_moved, METH_VARARGS, NULL},
    {"census_done", census_done, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
