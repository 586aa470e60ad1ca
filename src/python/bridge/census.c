// JAX's arrays are listed rather than hooked. This counts them as they are made, asks for a safe
// point when the next census is due, and passes on what that finds.
#include "bridge/module.h"

enum { TYPE_ALLOC = 304 }; // The same in all supported releases.

// A request is not answered where that would be unsafe, so it is repeated this many arrays later.
enum { RETRY_AFTER = 8 };

// Growth may stay below what was once live. So this many rises in a row call for a census too.
enum { MOST_RISES = 4 };

// In every supported release, though not in the stable ABI.
PyAPI_FUNC(int) _PyOS_IsMainThread(void); // NOLINT(*-reserved-identifier,cert-dcl*)

// Under the GIL.
static allocfunc real_alloc;
static struct { PyObject *module, *backends, *live_arrays, *aval, *shape; } names;
static long long made;
static long long due;
static long long ask_at;
static bool is_count_pending;
static long long last_count;
static int rises;

// Until then, a census that is due is put off by `wait` if no more elements than these are live.
static struct { long long until, wait, most_elements; } quiet;

static long long elements_of(PyObject *array) {
    PyObject *aval = PyObject_GetAttr(array, names.aval);
    PyObject *shape = aval ? PyObject_GetAttr(aval, names.shape) : NULL;
    unsigned long long elements = 1;
    for (Py_ssize_t axis = shape ? PyTuple_Size(shape) : 0; axis-- > 0;)
        elements *= (unsigned long long)PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
    Py_XDECREF(shape);
    Py_XDECREF(aval);
    return (long long)elements;
}

// It may set an exception. It runs no Python code, so no other thread or signal's handler sees it.
static long long live_elements(void) {
    bool collects = PyGC_Disable();
    PyObject *module = PyObject_GetItem(PyImport_GetModuleDict(), names.module);
    PyObject *backends = module ? PyObject_GetAttr(module, names.backends) : NULL;
    PyObject *client = NULL;
    long long total = 0;
    for (Py_ssize_t at = 0;
         backends && !PyErr_Occurred() && PyDict_Next(backends, &at, NULL, &client);) {
        PyObject *live = PyObject_CallMethodObjArgs(client, names.live_arrays, NULL);
        for (Py_ssize_t i = live ? PyList_Size(live) : 0; i-- > 0 && !PyErr_Occurred();)
            total += elements_of(PyList_GetItem(live, i));
        Py_XDECREF(live);
    }
    Py_XDECREF(backends);
    Py_XDECREF(module);
    if (collects)
        PyGC_Enable();
    return total;
}

static bool is_due(void) {
    if (made < due || made >= quiet.until)
        return made >= due;
    long long elements = live_elements();
    rises = elements > last_count ? rises + 1 : 0;
    last_count = elements;
    if (elements > quiet.most_elements || rises >= MOST_RISES || PyErr_Occurred()) {
        PyErr_Clear(); // The census meets it again, and reports it.
        quiet.until = 0;
        return true;
    }
    ask_at = due = made + quiet.wait;
    return false;
}

// A safe point costs several times what a count does, so the main thread does without one.
static int ask_if_due(void *unused) {
    (void)unused;
    is_count_pending = false;
    if (Py_IsInitialized() && is_due()) // As Python ends, its modules go.
        safe_points_ask();
    return 0;
}

static PyObject *counting_alloc(PyTypeObject *type, Py_ssize_t items) {
    if (++made >= ask_at) {
        ask_at = made + RETRY_AFTER;
        if (!_PyOS_IsMainThread())
            safe_points_ask();
        else if (!is_count_pending)
            is_count_pending = Py_AddPendingCall(ask_if_due, NULL) == 0;
    }
    return real_alloc(type, items);
}

static PyObject *count_arrays(PyObject *Py_UNUSED(module), PyObject *type) {
    allocfunc *slot = (allocfunc *)((char *)type + TYPE_ALLOC);
    if (real_alloc || !PyType_Check(type) ||
        (void *)*slot != PyType_GetSlot((PyTypeObject *)type, Py_tp_alloc))
        return PyErr_Format(PyExc_TypeError, "its arrays cannot be counted");
    if (!(names.module = PyUnicode_InternFromString("jax._src.xla_bridge")) ||
        !(names.backends = PyUnicode_InternFromString("_backends")) ||
        !(names.live_arrays = PyUnicode_InternFromString("live_arrays")) ||
        !(names.aval = PyUnicode_InternFromString("aval")) ||
        !(names.shape = PyUnicode_InternFromString("shape")))
        return NULL;
    real_alloc = *slot;
    *slot = counting_alloc;
    library->open_arenas();
    Py_RETURN_NONE;
}

static PyObject *arrays_made(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromLongLong(made);
}

static PyObject *count_elements(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    long long total = live_elements();
    return PyErr_Occurred() ? NULL : PyLong_FromLongLong(total);
}

static PyObject *census_is_due(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(is_due());
}

static PyObject *census_after(PyObject *Py_UNUSED(module), PyObject *args) {
    if (!PyArg_ParseTuple(args, "LLL", &quiet.wait, &quiet.until, &quiet.most_elements))
        return NULL;
    ask_at = due = made + quiet.wait;
    is_count_pending = false; // A forked child may have lost the call.
    Py_RETURN_NONE;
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
    {"count_elements", count_elements, METH_NOARGS, NULL},
    {"census_is_due", census_is_due, METH_NOARGS, NULL},
    {"census_after", census_after, METH_VARARGS, NULL},
    {"census_site", census_site, METH_VARARGS, NULL},
    {"census_found", census_found, METH_VARARGS, NULL},
    {"census_moved", census_moved, METH_VARARGS, NULL},
    {"census_done", census_done, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
