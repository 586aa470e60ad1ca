#include "heap/frames.h"

#include "heap/interpreter.h"
#include "layout.h"

#include <string.h>

// Exported by every release, though the stable ABI leaves it out.
extern PyTypeObject PyFrame_Type;

// Every release keeps the frame's function and its locals() dict within this many words.
enum { LEADING_WORDS = 8 };

static const python_layout *layout(void) {
    return python_layout_of(interpreter_minor());
}

static void *pointer_at(const char *base, size_t offset) {
    uintptr_t word = 0;
    memcpy(&word, base + offset, sizeof word);
    return (void *)(word & ~(uintptr_t)PYTHON_TAG_BITS); // NOLINT(*-no-int-to-ptr)
}

// What the interpreter runs on, checked against the public API. NULL with an exception set.
static const char *data_of(PyObject *frame) {
    int offset = layout()->frame_object_frame;
    const char *data = offset < 0 ? (char *)frame : pointer_at((char *)frame, offset);
    PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
    bool agrees = code == pointer_at(data, layout()->frame_code);
    Py_DecRef(code);
    if (agrees)
        return data;
    PyErr_Format(PyExc_NotImplementedError,
                 "this Python 3.%d lays out its frames in an unknown way", interpreter_minor());
    return NULL;
}

static Py_ssize_t count_variables(PyObject *code) {
    PyObject *locals = PyObject_GetAttrString(code, "co_varnames");
    PyObject *cells = locals ? PyObject_GetAttrString(code, "co_cellvars") : NULL;
    PyObject *outer = cells ? PyObject_GetAttrString(code, "co_freevars") : NULL;
    Py_ssize_t count = -1;
    if (outer) {
        count = PyTuple_Size(locals) + PyTuple_Size(cells) + PyTuple_Size(outer);
        // From 3.11, an argument that is also a cell has one slot.
        for (Py_ssize_t i = 0; interpreter_minor() >= 11 && i < PyTuple_Size(cells); i++)
            count -= PySequence_Contains(locals, PyTuple_GetItem(cells, i)) == 1;
    }
    Py_DecRef(locals);
    Py_DecRef(cells);
    Py_DecRef(outer);
    return count;
}

static Py_ssize_t stack_size(PyObject *code) {
    PyObject *size = PyObject_GetAttrString(code, "co_stacksize");
    Py_ssize_t count = size ? PyLong_AsSsize_t(size) : -1;
    Py_DecRef(size);
    return count;
}

// Appends to `list` and returns it, or drops it and returns NULL.
static PyObject *with_addresses(PyObject *list, const char *slots, Py_ssize_t count) {
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *address = PyLong_FromVoidPtr(pointer_at(slots, i * sizeof(void *)));
        if (!address || PyList_Append(list, address) < 0) {
            Py_DecRef(list);
            list = NULL;
        }
        Py_DecRef(address);
    }
    return list;
}

PyObject *frames_variables(PyObject *frame) {
    if (Py_TYPE(frame) != &PyFrame_Type)
        return PyErr_Format(PyExc_TypeError, "expected a frame");
    const char *data = data_of(frame);
    Py_ssize_t count = data ? count_variables(pointer_at(data, layout()->frame_code)) : -1;
    return count < 0 ? NULL : with_addresses(PyList_New(0), data + layout()->frame_locals, count);
}

static bool add_frame(PyObject *frames, PyObject *thread, const char *data) {
    PyObject *code = pointer_at(data, layout()->frame_code);
    Py_ssize_t count = count_variables(code);
    Py_ssize_t depth = count < 0 ? -1 : stack_size(code);
    if (depth < 0)
        return false;
    const char *slots = data + layout()->frame_locals;
    PyObject *variables = with_addresses(PyList_New(0), slots, count);
    PyObject *temporaries = with_addresses(PyList_New(0), data, LEADING_WORDS);
    temporaries = with_addresses(temporaries, slots + count * sizeof(void *), depth);
    PyObject *entry =
        variables && temporaries ? PyTuple_Pack(4, thread, code, variables, temporaries) : NULL;
    bool ok = entry && PyList_Append(frames, entry) == 0;
    Py_DecRef(variables);
    Py_DecRef(temporaries);
    Py_DecRef(entry);
    return ok;
}

// Frames that the interpreter adds for itself. From 3.13 one lies under each __init__, with code in
// read-only memory that crashes when asked for its variables.
static bool is_shim(const char *data) {
    int owner = layout()->frame_owner;
    if (owner >= 0 && data[owner] >= PYTHON_FIRST_SHIM_OWNER)
        return true;
    PyObject *file = pointer_at(pointer_at(data, layout()->frame_code), layout()->code_file);
    return PyUnicode_CompareWithASCIIString(file, "__init__") == 0;
}

typedef bool frame_adder(PyObject *list, PyObject *runner, const char *data);

static bool add_stack(PyObject *list, PyObject *runner, PyObject *innermost, frame_adder *add) {
    const char *data = data_of(innermost);
    if (!data)
        return false;
    for (; data; data = pointer_at(data, layout()->frame_previous))
        if (!is_shim(data) && !add(list, runner, data))
            return false;
    return true;
}

static PyObject *of_all_threads(frame_adder *add) {
    PyObject *function = PySys_GetObject("_current_frames");
    if (!function || !PyCFunction_Check(function))
        return PyErr_Format(PyExc_NotImplementedError, "sys._current_frames has been replaced");
    // A collection could run a finalizer, and so let a thread return from the frame being read.
    int was_enabled = PyGC_Disable();
    PyObject *threads = PyObject_CallNoArgs(function);
    PyObject *list = threads ? PyList_New(0) : NULL;
    PyObject *thread = NULL;
    PyObject *innermost = NULL;
    for (Py_ssize_t at = 0; list && PyDict_Next(threads, &at, &thread, &innermost);)
        if (!add_stack(list, thread, innermost, add))
            Py_CLEAR(list);
    Py_DecRef(threads);
    if (was_enabled)
        PyGC_Enable();
    return list;
}

PyObject *frames_running(void) {
    return of_all_threads(add_frame);
}

static bool add_code(PyObject *list, PyObject *thread, const char *data) {
    PyObject *entry = PyTuple_Pack(2, thread, pointer_at(data, layout()->frame_code));
    bool ok = entry && PyList_Append(list, entry) == 0;
    Py_DecRef(entry);
    return ok;
}

PyObject *frames_stacks(void) {
    return of_all_threads(add_code);
}

// An instruction's second byte has the low bits of its argument.
static bool may_be_at(PyObject *frame, const char *attribute) {
    PyObject *code = (PyObject *)PyFrame_GetCode((PyFrameObject *)frame);
    PyObject *names = PyObject_GetAttrString(code, "co_names");
    bool is_there = false;
    for (Py_ssize_t i = 0; names && i < PyTuple_Size(names); i++) {
        if (PyUnicode_CompareWithASCIIString(PyTuple_GetItem(names, i), attribute) != 0)
            continue;
        PyObject *bytes = PyObject_GetAttrString(code, "co_code");
        PyObject *offset = bytes ? PyObject_GetAttrString(frame, "f_lasti") : NULL;
        Py_ssize_t at = offset ? PyLong_AsSsize_t(offset) : -1;
        is_there = at >= 0 && at + 1 < PyBytes_Size(bytes) &&
                   (uint8_t)PyBytes_AsString(bytes)[at + 1] == (uint8_t)i;
        Py_DecRef(offset);
        Py_DecRef(bytes);
    }
    Py_DecRef(names);
    Py_DecRef(code);
    return is_there;
}

bool frames_others_may_be_at(const char *attribute) {
    PyObject *function = PySys_GetObject("_current_frames");
    int was_enabled = PyGC_Disable();
    PyObject *threads =
        function && PyCFunction_Check(function) ? PyObject_CallNoArgs(function) : NULL;
    PyObject *thread = NULL;
    PyObject *innermost = NULL;
    bool is_any = false;
    for (Py_ssize_t at = 0; threads && !is_any && PyDict_Next(threads, &at, &thread, &innermost);) {
        is_any = PyLong_AsUnsignedLong(thread) != PyThread_get_thread_ident() &&
                 may_be_at(innermost, attribute);
        PyErr_Clear();
    }
    PyErr_Clear();
    Py_DecRef(threads);
    if (was_enabled)
        PyGC_Enable();
    return is_any;
}

bool frames_add_greenlet(PyObject *frames, PyTypeObject *base, PyObject *greenlet) {
    // Through the base's descriptor, whatever a subclass overrides.
    PyObject *field = PyObject_GetAttrString((PyObject *)base, "gr_frame");
    PyObject *innermost = field ? PyObject_CallMethod(field, "__get__", "(O)", greenlet) : NULL;
    PyObject *runner = innermost ? PyLong_FromVoidPtr(greenlet) : NULL;
    bool ok = runner && (Py_TYPE(innermost) != &PyFrame_Type ||
                         add_stack(frames, runner, innermost, add_frame));
    Py_DecRef(runner);
    Py_DecRef(innermost);
    Py_DecRef(field);
    return ok;
}
