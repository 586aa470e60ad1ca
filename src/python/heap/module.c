// gpuleak._heap. src/python/gpuleak/_heap.pyi describes each function.
#include "heap/alone.h"
#include "heap/cycles.h"
#include "heap/frames.h"
#include "heap/graph_type.h"
#include "heap/interpreter.h"
#include "heap/quiet.h"
#include "heap/signals.h"
#include "heap/unnest.h"
#include "heap/weigh.h"

#include <malloc.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/files.h"
#include "base/secrets.h"
#include "base/size.h"
#include "heap/gil.h"
#include "records/holder_key.h"
#include "records/vocabulary.h"

static PyObject *variables(PyObject *Py_UNUSED(module), PyObject *frame) {
    return interpreter_check() ? frames_variables(frame) : NULL;
}

static PyObject *stacks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return interpreter_check() ? frames_stacks() : NULL;
}

static PyObject *frames(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return interpreter_check() ? frames_running() : NULL;
}

static PyObject *thread_id(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromUnsignedLong(PyThread_get_thread_ident());
}

static PyObject *nap(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    enum { NAP_US = 2000 };
    gil_nap(NAP_US);
    return Py_NewRef(Py_None);
}

static PyObject *instance_dict(PyObject *Py_UNUSED(module), PyObject *object) {
    return PyObject_GenericGetDict(object, NULL);
}

static PyObject *interpreter_address(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyLong_FromVoidPtr(PyInterpreterState_Get());
}

static PyObject *signal_handler(PyObject *Py_UNUSED(module), PyObject *number) {
    long value = PyLong_AsLong(number);
    return PyErr_Occurred() ? NULL : PyLong_FromVoidPtr((void *)signals_handler((int)value));
}

static PyObject *peek(PyObject *Py_UNUSED(module), PyObject *arguments) {
    unsigned long long address = 0;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(arguments, "Kn", &address, &size))
        return NULL;
    void *copy = size < 0 ? NULL : PyMem_Malloc(size + 1);
    if (!copy)
        return PyErr_NoMemory();
    // The kernel reports a bad address, where a plain read would crash.
    struct iovec to = {copy, size};
    struct iovec from = {(void *)(uintptr_t)address, size}; // NOLINT(*-no-int-to-ptr)
    ssize_t got = process_vm_readv(getpid(), &to, 1, &from, 1, 0);
    PyObject *bytes = PyBytes_FromStringAndSize(copy, got < 0 ? 0 : got);
    PyMem_Free(copy);
    return bytes;
}

// Whether the word before an allocation is its size. Not so with jemalloc or tcmalloc preloaded.
static PyObject *has_glibc_chunks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    bool has = true;
    for (size_t size = 40; has && size < 1000; size *= 3) {
        size_t *block = malloc(size);
        size_t header = 0;
        struct iovec to = {&header, sizeof header};
        struct iovec from = {block ? block - 1 : NULL, sizeof header};
        has = process_vm_readv(getpid(), &to, 1, &from, 1, 0) > 0 &&
              (header & ~(size_t)0xF) == malloc_usable_size(block) + sizeof header;
        free(block);
    }
    return PyBool_FromLong(has);
}

static PyObject *capsule(PyObject *Py_UNUSED(module), PyObject *address) {
    void *pointer = PyLong_AsVoidPtr(address);
    return PyErr_Occurred() ? NULL : PyCapsule_New(pointer, NULL, NULL);
}

static PyObject *object_at(PyObject *Py_UNUSED(module), PyObject *address) {
    PyObject *object = PyLong_AsVoidPtr(address);
    return PyErr_Occurred() ? NULL : Py_NewRef(object ? object : Py_None);
}

static PyObject *ask(bool (*question)(const char *), PyObject *text) {
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    PyObject *answer = bytes ? PyBool_FromLong(question(PyBytes_AsString(bytes))) : NULL;
    Py_DecRef(bytes);
    return answer;
}

static PyObject *is_own_file(PyObject *Py_UNUSED(module), PyObject *path) {
    return ask(files_is_gpuleaks, path);
}

static PyObject *is_users_file(PyObject *Py_UNUSED(module), PyObject *path) {
    return ask(files_is_users, path);
}

static PyObject *is_secret_key(PyObject *Py_UNUSED(module), PyObject *key) {
    return ask(secrets_is_secret_key, key);
}

static PyObject *hide_with(bool (*hide)(char *), PyObject *text) {
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    PyObject *copy = bytes ? PyByteArray_FromObject(bytes) : NULL;
    char *hidden = copy ? PyByteArray_AsString(copy) : NULL;
    PyObject *result = !hidden        ? NULL
                       : hide(hidden) ? PyUnicode_FromString(hidden)
                                      : Py_NewRef(text);
    Py_DecRef(copy);
    Py_DecRef(bytes);
    return result;
}

static PyObject *hide_secrets(PyObject *Py_UNUSED(module), PyObject *text) {
    return hide_with(secrets_hide, text);
}

static PyObject *hide_secrets_in_quotes(PyObject *Py_UNUSED(module), PyObject *text) {
    return hide_with(secrets_hide_in_quotes, text);
}

static bool hide_in_python(char *code) {
    return secrets_hide_in_code(code, LANGUAGE_PYTHON);
}

static PyObject *hide_secrets_in_code(PyObject *Py_UNUSED(module), PyObject *code) {
    return hide_with(hide_in_python, code);
}

static PyObject *fingerprints(PyObject *Py_UNUSED(module), PyObject *key) {
    PyObject *bytes = PyUnicode_AsEncodedString(key, "utf-8", "backslashreplace");
    PyObject *all = bytes ? PyTuple_New(MEMORY_KINDS) : NULL;
    for (memory_kind memory = 0; all && memory < MEMORY_KINDS; memory++)
        PyTuple_SetItem(
            all, memory,
            PyLong_FromUnsignedLongLong(holder_key_fingerprint(PyBytes_AsString(bytes), memory)));
    Py_DecRef(bytes);
    return all;
}

static PyObject *format_size(PyObject *Py_UNUSED(module), PyObject *number) {
    long long bytes = PyLong_AsLongLong(number);
    return PyErr_Occurred() ? NULL : PyUnicode_FromString(size_format(bytes).text);
}

static PyObject *parse_size(PyObject *Py_UNUSED(module), PyObject *text) {
    PyObject *bytes = PyUnicode_AsEncodedString(text, "utf-8", "backslashreplace");
    if (!bytes)
        return NULL;
    const char *whole = PyBytes_AsString(bytes);
    int64_t size = 0;
    bool is_size = strlen(whole) == (size_t)PyBytes_Size(bytes) && size_parse(whole, &size);
    Py_DecRef(bytes);
    return is_size ? PyLong_FromLongLong(size) : Py_NewRef(Py_None);
}

static bool add_step_kinds(PyObject *module) {
#define KIND_FORMAT(constant, name) "ss"
#define KIND_PAIR(constant, name) , #constant, #name
    PyObject *kinds = Py_BuildValue("{" STEP_KINDS(KIND_FORMAT) "}" STEP_KINDS(KIND_PAIR));
    bool added = kinds && PyModule_AddObjectRef(module, "STEP_KINDS", kinds) == 0;
    Py_DecRef(kinds);
    return added;
}

static bool add_record_fields(PyObject *module) {
    PyObject *records = PyDict_New();
    bool added = records && PyModule_AddObjectRef(module, "RECORD_FIELDS", records) == 0;
    for (record_type type = 0; added && type < RECORD_TYPES; type++) {
        PyObject *names = PyFrozenSet_New(NULL);
        added = names != NULL;
        for (const record_field *field = record_fields(type); added && field->name; field++) {
            PyObject *name = PyUnicode_FromString(field->name);
            added = name && PySet_Add(names, name) == 0;
            Py_DecRef(name);
        }
        added = added && PyDict_SetItemString(records, record_name(type), names) == 0;
        Py_DecRef(names);
    }
    Py_DecRef(records);
    return added;
}

// The agent imports this on any Python, so a layout is checked only where it is used.
static int set_up(PyObject *module) {
    PyObject *type = PyType_FromSpec(&graph_type_spec);
    bool failed = !type || quiet_add_functions(module) || alone_add_functions(module) ||
                  weigh_add_functions(module) || PyModule_AddObjectRef(module, "Graph", type) ||
                  PyModule_AddIntMacro(module, CYCLE_SPARED) ||
                  PyModule_AddIntMacro(module, CYCLE_FROZEN) || !add_step_kinds(module) ||
                  !add_record_fields(module);
    Py_DecRef(type);
    return failed ? -1 : 0;
}

static PyMethodDef functions[] = {
    {"variables", variables, METH_O, NULL},
    {"stacks", stacks, METH_NOARGS, NULL},
    {"frames", frames, METH_NOARGS, NULL},
    {"thread_id", thread_id, METH_NOARGS, NULL},
    {"nap", nap, METH_NOARGS, NULL},
    {"instance_dict", instance_dict, METH_O, NULL},
    {"interpreter_address", interpreter_address, METH_NOARGS, NULL},
    {"signal_handler", signal_handler, METH_O, NULL},
    {"peek", peek, METH_VARARGS, NULL},
    {"has_glibc_chunks", has_glibc_chunks, METH_NOARGS, NULL},
    {"capsule", capsule, METH_O, NULL},
    {"object_at", object_at, METH_O, NULL},
    {"unnest_freeing", unnest_freeing, METH_O, NULL},
    {"is_own_file", is_own_file, METH_O, NULL},
    {"is_users_file", is_users_file, METH_O, NULL},
    {"is_secret_key", is_secret_key, METH_O, NULL},
    {"hide_secrets", hide_secrets, METH_O, NULL},
    {"hide_secrets_in_quotes", hide_secrets_in_quotes, METH_O, NULL},
    {"hide_secrets_in_code", hide_secrets_in_code, METH_O, NULL},
    {"fingerprints", fingerprints, METH_O, NULL},
    {"format_size", format_size, METH_O, NULL},
    {"parse_size", parse_size, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, set_up}, {0, NULL}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "gpuleak._heap",
    .m_methods = functions,
    .m_slots = slots,
};

PyMODINIT_FUNC PyInit__heap(void) {
    return PyModuleDef_Init(&definition);
}
