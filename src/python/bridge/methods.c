#include "bridge/module.h"

PyMethodDef bridge_methods[96];
static size_t method_count;

// Defines a method, and lists it as the library is loaded.
#define METHOD(name)                                                                     \
    static PyObject *name(PyObject *module, PyObject *args);                             \
    __attribute__((constructor)) static void list_##name(void) {                         \
        bridge_methods[method_count++] = (PyMethodDef){#name, name, METH_VARARGS, NULL}; \
    }                                                                                    \
    static PyObject *name(PyObject *module __attribute__((unused)), PyObject *args)
#define TAKING(...)                           \
    if (!PyArg_ParseTuple(args, __VA_ARGS__)) \
    return NULL

// For calls that may wait for the report command.
#define WITHOUT_GIL(call)                            \
    do {                                             \
        PyThreadState *thread = PyEval_SaveThread(); \
        call;                                        \
        PyEval_RestoreThread(thread);                \
    } while (0)

// Methods that only pass on no argument, or one, and convert the result.
#define NONE(call) ((call), Py_NewRef(Py_None))
#define PASS_NOTHING(name, convert)      \
    METHOD(name) {                       \
        TAKING("");                      \
        return convert(library->name()); \
    }
#define PASS(name, type, format, convert)     \
    METHOD(name) {                            \
        type value = 0;                       \
        TAKING(format, &value);               \
        return convert(library->name(value)); \
    }

PASS_NOTHING(load_libraries, NONE)
PASS_NOTHING(defer_out_of_memory, NONE)
PASS_NOTHING(process_is_a_run, PyBool_FromLong)
PASS_NOTHING(take_out_of_memory, PyBool_FromLong)
PASS(join, unsigned, "I", NONE)
PASS(note, const char *, "s", NONE)
PASS(hand_over, unsigned long long, "K", NONE)
PASS(filling_pool, int, "p", NONE)
PASS(carried_bytes, unsigned, "I", PyLong_FromLongLong)
PASS_NOTHING(take_rise, PyLong_FromLongLong)
PASS_NOTHING(pluggable_is_hooked, PyBool_FromLong)
PASS(default_pool_bytes, int, "i", PyLong_FromLongLong)
PASS(search_due, int, "p", PyLong_FromLong)
PASS(hold_backward, int, "p", PyBool_FromLong)
PASS_NOTHING(waiting_for_backward, PyLong_FromLong)
PASS_NOTHING(backward_passes, PyLong_FromLongLong)
PASS_NOTHING(count_pass, NONE)
PASS_NOTHING(count_update, NONE)
PASS_NOTHING(updates, PyLong_FromLongLong)
PASS_NOTHING(growth_search_due, PyBool_FromLong)
PASS_NOTHING(note_unfinished_pass, NONE)
PASS(search_tensors, int, "p", NONE)
PASS_NOTHING(host_search_due, PyBool_FromLong)
PASS(begin_host_search, int, "p", PyBool_FromLong)
PASS(end_host_search, const char *, "s", NONE)
PASS_NOTHING(take_peak_search, PyBool_FromLong)
PASS_NOTHING(attend_to_questions, NONE)
PASS_NOTHING(question_is_waiting, PyBool_FromLong)
PASS_NOTHING(begin_answer, PyLong_FromUnsignedLongLong)
PASS(set_up, int, "p", PyBool_FromLong)
PASS(array_freed, unsigned long long, "K", PyBool_FromLong)
PASS(block_released, unsigned long long, "K", PyBool_FromLong)

static PyObject *reads_task;

static PyObject *count_and_call(PyObject *Py_UNUSED(owner), PyObject *args, PyObject *keywords) {
    library->count_task();
    return PyObject_Call(reads_task, args, keywords);
}

// Bound to its owner, it is pickled as that one's attribute.
METHOD(counting_tasks) {
    static PyMethodDef definition = {"loads", (PyCFunction)(void (*)(void))count_and_call,
                                     METH_VARARGS | METH_KEYWORDS, NULL};
    PyObject *owner = NULL;
    PyObject *function = NULL;
    TAKING("OO", &owner, &function);
    reads_task = Py_NewRef(function);
    return PyCFunction_New(&definition, owner);
}

METHOD(begin) {
    uint32_t run = 0;
    TAKING("");
    WITHOUT_GIL(run = library->begin());
    return PyLong_FromUnsignedLong(run);
}

METHOD(label) {
    unsigned run = 0;
    const char *name = NULL;
    const char *record = NULL;
    TAKING("Izs", &run, &name, &record);
    library->label(run, name, record);
    Py_RETURN_NONE;
}

METHOD(end) {
    unsigned run = 0;
    int failed = 0;
    int soft = 0;
    TAKING("Ipp", &run, &failed, &soft);
    WITHOUT_GIL(library->end(run, failed, soft));
    Py_RETURN_NONE;
}

METHOD(open_here) {
    TAKING("");
    return PyLong_FromUnsignedLong(library->open_here(true));
}

METHOD(add_blind_spot) {
    const char *text = NULL;
    int unjudged = 0;
    int warn = 0;
    TAKING("spp", &text, &unjudged, &warn);
    library->add_blind_spot(text, unjudged, warn);
    Py_RETURN_NONE;
}

// Frees the rows.
static PyObject *list_of(void *rows, size_t count, size_t size,
                         PyObject *(*convert)(const void *)) {
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t at = 0; list && at < count; at++) {
        PyObject *item = convert((char *)rows + at * size);
        if (!item || PyList_SetItem(list, (Py_ssize_t)at, item) != 0)
            Py_CLEAR(list);
    }
    free(rows);
    return list;
}

#define LIVE_BLOCK_FIELDS(F) F(address) F(size) F(run) F(site)

static PyTypeObject *live_block_type;

bool methods_add_types(PyObject *bridge) {
#define FIELD_NAME(name) {#name, NULL},
    static PyStructSequence_Field fields[] = {LIVE_BLOCK_FIELDS(FIELD_NAME){NULL, NULL}};
    static PyStructSequence_Desc description = {"_gpuleak.LiveBlock", NULL, fields,
                                                sizeof fields / sizeof *fields - 1};
    live_block_type = PyStructSequence_NewType(&description);
    return live_block_type &&
           PyModule_AddObjectRef(bridge, "LiveBlock", (PyObject *)live_block_type) == 0;
}

static PyObject *live_tuple(const void *row) {
    const live_block *block = row;
#define FIELD_VALUE(name) block->name,
    const uint64_t values[] = {LIVE_BLOCK_FIELDS(FIELD_VALUE)};
    PyObject *tuple = PyStructSequence_New(live_block_type);
    for (size_t at = 0; tuple && at < sizeof values / sizeof *values; at++) {
        PyObject *value = PyLong_FromUnsignedLongLong(values[at]);
        if (value)
            PyStructSequence_SetItem(tuple, (Py_ssize_t)at, value);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *self_tuple(python_self self) {
    return Py_BuildValue("KK", (unsigned long long)self.object, (unsigned long long)self.type);
}

static PyObject *native_fields(const void *row) {
    const native_block *block = row;
    Py_ssize_t count = 0;
    while (count < PYTHON_MOST_SELVES && block->selves[count].object)
        count++;
    PyObject *selves = PyTuple_New(count);
    for (Py_ssize_t at = 0; selves && at < count; at++) {
        PyObject *self = self_tuple(block->selves[at]);
        if (!self || PyTuple_SetItem(selves, at, self) != 0)
            Py_CLEAR(selves);
    }
#define FIELD_FORMAT(name) "sK"
#define FIELD_PAIR(name) #name, (unsigned long long)block->live.name,
    return Py_BuildValue("{" LIVE_BLOCK_FIELDS(FIELD_FORMAT) "sKsOsOsKsN}",
                         LIVE_BLOCK_FIELDS(FIELD_PAIR) "order", (unsigned long long)block->order,
                         "is_reserve", block->is_reserve ? Py_True : Py_False, "is_shared",
                         block->is_shared ? Py_True : Py_False, "former_self",
                         (unsigned long long)block->former_self, "selves", selves);
}

METHOD(blocks) {
    int scope = 0;
    size_t count = 0;
    TAKING("i", &scope);
    live_block *list = library->blocks(scope, &count);
    return list_of(list, count, sizeof *list, live_tuple);
}

METHOD(blocks_of) {
    unsigned run = 0;
    size_t count = 0;
    TAKING("I", &run);
    live_block *list = library->blocks_of(run, &count);
    return list_of(list, count, sizeof *list, live_tuple);
}

METHOD(native_blocks) {
    size_t count = 0;
    TAKING("");
    native_block *list = library->native_blocks(&count);
    return list_of(list, count, sizeof *list, native_fields);
}

static PyObject *peak_fields(const void *row) {
    const peak_row *sums = row;
#define ROW_FORMAT(name) "sL"
#define ROW_PAIR(name) , #name, (long long)sums->name
    return Py_BuildValue("{" PEAK_ROW_FIELDS(ROW_FORMAT) "}" PEAK_ROW_FIELDS(ROW_PAIR));
}

METHOD(peak) {
    int at_failure = 0;
    size_t count = 0;
    peak_facts facts;
    TAKING("p", &at_failure);
    peak_row *rows = library->peak(at_failure, &facts, &count);
    return Py_BuildValue("LILON", (long long)facts.bytes, facts.site, (long long)facts.cleared,
                         facts.is_large ? Py_True : Py_False,
                         list_of(rows, count, sizeof *rows, peak_fields));
}

METHOD(passes_through) {
    unsigned id = 0;
    const char *file = NULL;
    const char *function = NULL;
    unsigned first = 0;
    unsigned last = 0;
    TAKING("IysII", &id, &file, &function, &first, &last);
    return PyBool_FromLong(library->passes_through(id, file, function, first, last));
}

// After a failure, the list is gone and the error is set.
static void list_frame(const char *file, const char *Py_UNUSED(function), int line, void *context) {
    PyObject **list = context;
    PyObject *frame = *list ? Py_BuildValue("Ni", PyUnicode_DecodeFSDefault(file), line) : NULL;
    if (!frame || PyList_Append(*list, frame) != 0)
        Py_CLEAR(*list);
    Py_DecRef(frame);
}

METHOD(frames_of) {
    unsigned id = 0;
    TAKING("I", &id);
    PyObject *list = PyList_New(0);
    library->visit_frames(id, list_frame, (void *)&list);
    return list;
}

METHOD(report_out_of_memory) {
    TAKING("");
    WITHOUT_GIL(library->report_out_of_memory());
    Py_RETURN_NONE;
}

METHOD(warn_if_due) {
    TAKING("");
    WITHOUT_GIL(library->warn_if_due());
    Py_RETURN_NONE;
}

METHOD(end_answer) {
    unsigned long long question = 0;
    const char *problem = NULL;
    TAKING("Ks", &question, &problem);
    WITHOUT_GIL(library->end_answer(question, problem));
    Py_RETURN_NONE;
}

METHOD(tensor_bytes) {
    int device = 0;
    const char *allocator = "PyTorch";
    TAKING("i|s", &device, &allocator);
    return PyLong_FromLongLong(library->tensor_bytes(device, allocator));
}

METHOD(note_limit) {
    int device = 0;
    long long bytes = 0;
    TAKING("iL", &device, &bytes);
    library->note_limit(device, bytes);
    Py_RETURN_NONE;
}

METHOD(finish_runs) {
    TAKING("");
    WITHOUT_GIL(library->finish_runs(false));
    Py_RETURN_NONE;
}

METHOD(activity) {
    TAKING("");
    thread_activity done = library->activity();
    return Py_BuildValue("KK", (unsigned long long)done.allocations,
                         (unsigned long long)done.by_models);
}

METHOD(hold) {
    unsigned long long address = 0;
    int device = 0;
    TAKING("Ki", &address, &device);
    library->hold(address, device);
    Py_RETURN_NONE;
}

METHOD(resize_held) {
    unsigned long long address = 0;
    unsigned long long size = 0;
    TAKING("KK", &address, &size);
    library->resize_held(address, size);
    Py_RETURN_NONE;
}

METHOD(claim_capture) {
    TAKING("");
    library->claim_capture();
    Py_RETURN_NONE;
}

METHOD(array_allocated) {
    unsigned long long address = 0;
    unsigned long long size = 0;
    int device = 0;
    TAKING("KKi", &address, &size, &device);
    library->array_allocated(address, size, device);
    Py_RETURN_NONE;
}
