// Before 3.12 the interpreter reports calls only to the profile hook, which slows all code. So the
// run function's own bytecode reports them: see _agent/marks.py. This finds that code before it
// can run, and receives its reports.
#include "bridge/module.h"

#define FIELD(type, object, offset) (*(type *)((char *)(object) + (offset)))

// In 3.10 and 3.11.
enum { TUPLE_ITEMS = 24, BUILTIN_DEFINITION = 16, TYPE_NUMBER = 96, TYPE_NEW = 312 };
enum { NUMBER_POSITIVE = 56 };
enum { PROFILE_CALL = 0 };
typedef int profile_function(PyObject *context, PyFrameObject *frame, int event, PyObject *value);
PyAPI_FUNC(void) PyEval_SetProfile(profile_function *function, PyObject *context);
PyAPI_FUNC(PyFrameObject *) PyFrame_GetBack(PyFrameObject *frame);
PyAPI_DATA(PyTypeObject) PyCode_Type;
PyAPI_DATA(PyTypeObject) PyFunction_Type;

// Set once, by watch_marks.
static PyObject *mark, *add_mark, *on_call, *on_end;
static unaryfunc real_positive;
static newfunc real_new_code, real_new_function;
typedef PyObject *builtin(PyObject *module, PyObject *const *args, Py_ssize_t count,
                          PyObject *names);
static builtin *real_exec, *real_eval;
static bool exec_takes_keywords;

// The token lies at the bottom of the frame's stack, so an exception drops it just as a return
// does.
static void drop_token(PyObject *token) {
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_DecRef(PyObject_CallFunction(on_end, "NO",
                                    PyLong_FromVoidPtr(PyCapsule_GetPointer(token, NULL)),
                                    type ? Py_True : Py_False));
    PyErr_Restore(type, value, traceback);
}

static PyObject *positive(PyObject *number) {
    bool is_mark =
        PyComplex_CheckExact(number) && PyObject_RichCompareBool(number, mark, Py_EQ) > 0;
    PyObject *frame = is_mark ? (PyObject *)PyEval_GetFrame() : NULL;
    PyObject *code = frame ? (PyObject *)PyFrame_GetCode((PyFrameObject *)frame) : NULL;
    bool called = code && run_function_has_name(code); // Or a compiler is folding the constant.
    Py_XDECREF(code);
    if (!called)
        return real_positive(number);
    PyObject *result = PyObject_CallFunctionObjArgs(on_call, frame, NULL);
    Py_XDECREF(result);
    return result ? PyCapsule_New(frame, NULL, drop_token) : NULL;
}

// The code, or its marked copy. `globals` may be NULL.
static PyObject *marked(PyObject *code, PyObject *globals) {
    return run_function_has_name(code)
               ? PyObject_CallFunctionObjArgs(add_mark, code, globals ? globals : Py_None, NULL)
               : Py_NewRef(code);
}

// Marks the functions that this code defines, in place. By now its .pyc has been written.
static bool mark_within(PyObject *code, PyObject *globals) { // NOLINT(misc-no-recursion)
    PyObject *constants = PyObject_GetAttrString(code, "co_consts");
    bool done = constants != NULL;
    for (Py_ssize_t i = 0; done && i < Py_SIZE(constants); i++) {
        PyObject **item = &FIELD(PyObject *, constants, TUPLE_ITEMS) + i;
        if (Py_TYPE(*item) != &PyCode_Type)
            continue;
        PyObject *inner = Py_NewRef(*item); // Another thread may be replacing it too.
        PyObject *copy = mark_within(inner, globals) ? marked(inner, globals) : NULL;
        done = copy != NULL;
        if (done) {
            PyObject *replaced = *item;
            *item = copy;
            Py_DECREF(replaced);
        }
        Py_DECREF(inner);
    }
    Py_XDECREF(constants);
    return done;
}

static PyObject *run_marked(builtin *real, PyObject *module, PyObject *const *args,
                            Py_ssize_t count, PyObject *names) {
    if (count > 0 && Py_TYPE(args[0]) == &PyCode_Type &&
        !mark_within(args[0], count > 1 && args[1] != Py_None ? args[1] : PyEval_GetGlobals()))
        return NULL;
    return real(module, args, count, names);
}

static PyObject *eval(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    return run_marked(real_eval, module, args, count, names);
}

// NULL unless this is source that has the name in it. exec raises any error in it again.
static PyObject *compile_if_named(PyObject *module, PyObject *source) {
    bool is_bytes = PyBytes_CheckExact(source);
    const char *text = is_bytes                       ? PyBytes_AsString(source)
                       : PyUnicode_CheckExact(source) ? PyUnicode_AsUTF8AndSize(source, NULL)
                                                      : NULL;
    const char *dot = strrchr(library->run_function, '.');
    PyObject *code = text && strstr(text, dot ? dot + 1 : library->run_function)
                         ? PyObject_CallMethod(module, "compile", "Oss", source, "<string>", "exec")
                         : NULL;
    PyErr_Clear();
    return code;
}

static PyObject *exec(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    // Its one keyword, `closure`, is for code alone. In 3.10 `names` is whatever was in the
    // register.
    bool has_keywords = exec_takes_keywords && names;
    PyObject *code =
        count > 0 && count <= 3 && !has_keywords ? compile_if_named(module, args[0]) : NULL;
    if (!code)
        return run_marked(real_exec, module, args, count, names);
    PyObject *compiled[3] = {code, count > 1 ? args[1] : NULL, count > 2 ? args[2] : NULL};
    PyObject *result = run_marked(real_exec, module, compiled, count, names);
    Py_DECREF(code);
    return result;
}

// As when a function is unpickled, or rewritten by torch.compile.
static PyObject *new_code(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *code = real_new_code(type, args, keywords);
    PyObject *result = code ? marked(code, NULL) : NULL;
    Py_XDECREF(code);
    return result;
}

static PyObject *new_function(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *function = real_new_function(type, args, keywords);
    PyObject *code = function ? PyObject_GetAttrString(function, "__code__") : NULL;
    PyObject *copy = code && mark_within(code, NULL) ? marked(code, NULL) : NULL;
    if (!copy || (copy != code && PyObject_SetAttrString(function, "__code__", copy) < 0))
        Py_CLEAR(function);
    Py_XDECREF(copy);
    Py_XDECREF(code);
    return function;
}

// The function stays the same object, and the program's stacks get no frame.
static builtin *replace_builtin(PyObject *function, builtin *replacement) {
    PyMethodDef *definition = FIELD(PyMethodDef *, function, BUILTIN_DEFINITION);
    builtin *real = (builtin *)(void (*)(void))definition->ml_meth;
    definition->ml_meth = (PyCFunction)(void (*)(void))replacement;
    return real;
}

static PyObject *watch_marks(PyObject *module, PyObject *args) {
    (void)module;
    PyObject *exec_function, *eval_function;
    if (!PyArg_ParseTuple(args, "OOOOO!O!", &mark, &add_mark, &on_call, &on_end, &PyCFunction_Type,
                          &exec_function, &PyCFunction_Type, &eval_function))
        return NULL;
    Py_INCREF(args); // For good, and its items with it.
    unaryfunc *plus =
        &FIELD(unaryfunc, FIELD(void *, &PyComplex_Type, TYPE_NUMBER), NUMBER_POSITIVE);
    real_positive = *plus;
    *plus = positive;
    real_new_code = FIELD(newfunc, &PyCode_Type, TYPE_NEW);
    FIELD(newfunc, &PyCode_Type, TYPE_NEW) = new_code;
    real_new_function = FIELD(newfunc, &PyFunction_Type, TYPE_NEW);
    FIELD(newfunc, &PyFunction_Type, TYPE_NEW) = new_function;
    exec_takes_keywords = PyCFunction_GetFlags(exec_function) & METH_KEYWORDS;
    real_exec = replace_builtin(exec_function, exec);
    real_eval = replace_builtin(eval_function, eval);
    Py_RETURN_NONE;
}

// The interpreter runs a script, or each statement at its prompt, without exec.
static int await_main(PyObject *is_last, PyFrameObject *frame, int event, PyObject *value) {
    (void)value;
    PyFrameObject *caller = event == PROFILE_CALL ? PyFrame_GetBack(frame) : NULL;
    Py_DecRef((PyObject *)caller);
    if (event != PROFILE_CALL || caller)
        return 0;
    PyObject *code = (PyObject *)PyFrame_GetCode(frame);
    PyObject *last = mark_within(code, PyEval_GetGlobals())
                         ? PyObject_CallFunctionObjArgs(is_last, frame, NULL)
                         : NULL;
    if (last == Py_True)
        PyEval_SetProfile(NULL, NULL);
    Py_DECREF(code);
    Py_XDECREF(last);
    return last ? 0 : -1;
}

static PyObject *mark_main(PyObject *module, PyObject *is_last) {
    (void)module;
    PyEval_SetProfile(await_main, is_last);
    Py_RETURN_NONE;
}

PyMethodDef mark_methods[] = {
    {"watch_marks", watch_marks, METH_VARARGS, NULL},
    {"mark_main", mark_main, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
