// The built-in `sitecustomize`: makes `_gpuleak`, runs _boot.py, and hands over to the real one.
#include "bridge/module.h"
#include "heap/gil.h"

const agent_interface *library;

static bool interpreter_is_watched;

// Registered before any of the program's handlers, so it runs after them, while modules are whole.
static PyObject *at_exit(PyObject *bridge, PyObject *unused) {
    (void)unused;
    safe_points_close();
    PyObject *finish = PyDict_GetItemString(PyModule_GetDict(bridge), "finish");
    PyObject *result = finish ? PyObject_CallNoArgs(finish) : NULL;
    Py_XDECREF(result);
    PyErr_Clear();
    library->finish_runs(PySys_GetObject("last_value") != NULL);
    library->stop_reading_frames();
    daemon_threads_prepare_exit();
    // The program's signal handlers have waited, and no bytecode may follow that would run them.
    if (Py_MakePendingCalls() < 0)
        return NULL;
    Py_RETURN_NONE;
}

static bool register_at_exit(PyObject *bridge) {
    static PyMethodDef definition = {"gpuleak_at_exit", at_exit, METH_NOARGS, NULL};
    PyObject *atexit = PyImport_ImportModule("atexit");
    PyObject *result =
        atexit ? PyObject_CallMethod(atexit, "register", "N", PyCFunction_New(&definition, bridge))
               : NULL;
    Py_XDECREF(atexit);
    Py_XDECREF(result);
    return result != NULL;
}

static bool add_settings(PyObject *bridge) {
    const char *function = library->run_function;
    PyObject *name = PyUnicode_DecodeFSDefault(function ? function : "");
    PyObject *summary = library->wandb_summary ? Py_True : Py_False;
    bool added = name && PyModule_AddObjectRef(bridge, "run_function", name) == 0 &&
                 PyModule_AddObjectRef(bridge, "wandb_summary", summary) == 0 &&
                 PyModule_AddIntConstant(bridge, "tolerance", library->tolerance) == 0 &&
                 PyModule_AddIntConstant(bridge, "trifle", trifle_of(library->tolerance)) == 0 &&
                 PyModule_AddIntConstant(bridge, "RUN_MASK", library->run_mask) == 0;
    Py_XDECREF(name);
#define ADD_SCOPE(scope) added = added && PyModule_AddIntConstant(bridge, #scope, scope) == 0;
    SEARCH_SCOPES(ADD_SCOPE)
    return added;
}

static void read_python_frames(void) {
    if (!python_reader_start())
        library->add_blind_spot("Stacks have no Python frames, as this gpuleak does not know the "
                                "layout of this Python. Update gpuleak.",
                                false, false);
}

static bool make_bridge(void) {
    gil_prepare();
    PyObject *bridge = PyImport_AddModule("_gpuleak");
    if (!bridge || PyModule_AddFunctions(bridge, bridge_methods) != 0 ||
        PyModule_AddFunctions(bridge, safe_point_methods) != 0 ||
        PyModule_AddFunctions(bridge, census_methods) != 0 ||
        PyModule_AddFunctions(bridge, mark_methods) != 0 ||
        PyModule_AddFunctions(bridge, run_function_methods) != 0 || !add_settings(bridge) ||
        !methods_add_types(bridge) || !register_at_exit(bridge))
        return false;
    read_python_frames(); // Only now is it certain that reading will stop in time.
    return true;
}

// Runs _boot.py in a namespace of its own, and returns that.
static PyObject *run_boot_file(void) {
    char file[PATH_MAX];
    snprintf(file, sizeof file, "%s/_boot.py", library->home);
    PyObject *path = PyUnicode_DecodeFSDefault(file);
    PyObject *machinery = path ? PyImport_ImportModule("_frozen_importlib_external") : NULL;
    PyObject *loader =
        machinery ? PyObject_CallMethod(machinery, "SourceFileLoader", "sO", "boot", path) : NULL;
    PyObject *code = loader ? PyObject_CallMethod(loader, "get_code", "s", "boot") : NULL;
    PyObject *names = code ? Py_BuildValue("{sssOsO}", "__name__", "gpuleak._boot", "__file__",
                                           path, "__builtins__", PyEval_GetBuiltins())
                           : NULL;
    PyObject *result = names ? PyEval_EvalCode(code, names, names) : NULL;
    if (!result)
        Py_CLEAR(names);
    Py_XDECREF(result);
    Py_XDECREF(code);
    Py_XDECREF(loader);
    Py_XDECREF(machinery);
    Py_XDECREF(path);
    return names;
}

static bool call_boot(PyObject *boot, const char *function) {
    PyObject *result = PyObject_CallNoArgs(PyDict_GetItemString(boot, function));
    Py_XDECREF(result);
    return result != NULL;
}

static int run_sitecustomize(PyObject *module) {
    (void)module;
    PyObject *boot = run_boot_file();
    // A subinterpreter, or an explicit import, comes here again and gets only the real module.
    bool first_time = !interpreter_is_watched;
    interpreter_is_watched = true;
    if (!boot || (first_time && !(make_bridge() && call_boot(boot, "start")))) {
        if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) { // The only handler there is so far.
            Py_XDECREF(boot);
            return -1;
        }
        PyErr_Clear();
        library->add_blind_spot("The Python agent did not start. Install gpuleak again.", true,
                                true);
    }
    bool handed_over = !boot || call_boot(boot, "run_real_sitecustomize");
    Py_XDECREF(boot);
    return handed_over ? 0 : -1;
}

__attribute__((visibility("default"))) void *
gpuleak_bridge_start(const agent_interface *interface) {
    static PyModuleDef_Slot slots[3] = {{Py_mod_exec, (void *)run_sitecustomize}};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "sitecustomize",
                                     .m_slots = slots};
    // Py_mod_multiple_interpreters, set to "with their own GIL too". Older releases reject it.
    if (strtol(Py_GetVersion() + 2, NULL, 10) >= 12)
        slots[1] = (PyModuleDef_Slot){3, (void *)2};
    library = interface;
    return PyModuleDef_Init(&definition);
}
