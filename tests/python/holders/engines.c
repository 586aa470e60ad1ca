// An extension whose Engine keeps a device address in its own struct, and a C library whose
// sessions are opaque handles.
#include <Python.h>
#include <cuda.h>

enum { SIZE = 8 << 20 };

typedef struct {
    PyObject base;
    CUdeviceptr buffer;
} engine;

static int engine_init(PyObject *self, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    if (cuMemAlloc(&((engine *)self)->buffer, SIZE) == CUDA_SUCCESS)
        return 0;
    PyErr_NoMemory();
    return -1;
}

static void engine_dealloc(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    cuMemFree(((engine *)self)->buffer);
    PyObject_Free(self);
    Py_DecRef((PyObject *)type);
}

PyMODINIT_FUNC PyInit_engines(void) {
    static PyType_Slot slots[] = {{Py_tp_init, engine_init}, {Py_tp_dealloc, engine_dealloc}, {0}};
    static PyType_Spec spec = {"engines.Engine", sizeof(engine), 0, Py_TPFLAGS_DEFAULT, slots};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "engines"};
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddObject(module, "Engine", PyType_FromSpec(&spec)) != 0)
        Py_CLEAR(module);
    return module;
}

__attribute__((visibility("default"))) CUdeviceptr *session_create(void) {
    CUdeviceptr *session = malloc(sizeof *session);
    if (session)
        cuMemAlloc(session, SIZE);
    return session;
}

__attribute__((visibility("default"))) void session_destroy(CUdeviceptr *session) {
    cuMemFree(*session);
    free(session);
}
