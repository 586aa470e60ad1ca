// Reads Python frames from inside a hook: see python_reader.
#include "bridge/module.h"

#include <stdatomic.h>

#include "base/hash.h"
#include "layout.h"

// In every supported release, though not in the stable ABI.
PyAPI_FUNC(int) PyCode_Addr2Line(PyCodeObject *code, int offset);
PyAPI_DATA(PyTypeObject) PyCode_Type;
PyAPI_DATA(PyTypeObject) PyCell_Type;

#define FIELD(type, object, offset) (*(type *)((char *)(object) + (offset)))

// Offsets that all supported releases share.
enum { STRING_LENGTH = 16, STRING_STATE = 32, TYPE_DEALLOC = 48 };
enum { STRING_IS_COMPACT = 1 << 5, STRING_IS_ASCII = 1 << 6 };

static python_layout layout;

// A key is made of code objects' addresses, and those get reused. Each code object that has been
// described is marked here, and the death of a marked one changes every key from then on.
static atomic_bool described[1 << 16];
static python_reader *started;
static destructor real_code_dealloc;

static atomic_bool *mark_of(const void *code) {
    return &described[hash_word(0, (uintptr_t)code) % (sizeof described / sizeof *described)];
}

static void code_dealloc(PyObject *code) {
    // The mark may be shared. Clearing it first is safe: the others are described, and so marked,
    // again under their new keys.
    if (atomic_load(mark_of(code)) && atomic_exchange(mark_of(code), false))
        atomic_fetch_add(&started->epoch, HASH_SEED);
    real_code_dealloc(code);
}

static void *skip_shims(void *frame) {
    while (frame && layout.minor >= 12 &&
           FIELD(unsigned char, frame, layout.frame_owner) >= PYTHON_FIRST_SHIM_OWNER)
        frame = FIELD(void *, frame, layout.frame_previous);
    return frame;
}

static void *innermost_frame(void) {
    PyThreadState *thread = PyGILState_GetThisThreadState();
    void *frame = thread ? FIELD(void *, thread, layout.thread_frame) : NULL;
    if (frame && layout.cframe_frame >= 0)
        frame = FIELD(void *, frame, layout.cframe_frame);
    return skip_shims(frame);
}

static void *caller_of(void *frame) {
    return skip_shims(FIELD(void *, frame, layout.frame_previous));
}

static PyObject *code_of(void *frame) {
    return (PyObject *)(FIELD(uintptr_t, frame, layout.frame_code) & ~(uintptr_t)PYTHON_TAG_BITS);
}

static int offset_of(void *frame) {
    return layout.minor == 10 ? FIELD(int, frame, layout.frame_instruction) * 2
                              : (int)(FIELD(char *, frame, layout.frame_instruction) -
                                      ((char *)code_of(frame) + layout.code_instructions));
}

static int line_of(void *frame) {
    int line = PyCode_Addr2Line((PyCodeObject *)code_of(frame), offset_of(frame));
    return line > 0 ? line : 0;
}

static char *put_utf8(char *out, uint32_t c) {
    // Python keeps each undecodable byte of a file name as one of these.
    if (c < 0x80 || (c >= 0xdc80 && c <= 0xdcff)) {
        *out++ = (char)c;
        return out;
    }
    int following = c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
    *out++ = (char)(0xff80U >> following | c >> (6 * following));
    while (following-- > 0)
        *out++ = (char)(0x80 | (c >> (6 * following) & 0x3f));
    return out;
}

// PyUnicode_AsUTF8 may allocate, which needs the GIL.
static const char *text_of(PyObject *string, char *out, size_t capacity) {
    unsigned state = FIELD(unsigned char, string, STRING_STATE);
    if (!(state & STRING_IS_COMPACT))
        return "?";
    if (state & STRING_IS_ASCII)
        return (char *)string + layout.ascii_text;
    const void *text = (char *)string + layout.compact_text;
    unsigned width = state >> 2 & 7;
    char *end = out;
    for (Py_ssize_t i = 0; i < FIELD(Py_ssize_t, string, STRING_LENGTH) && end + 5 < out + capacity;
         i++)
        end = put_utf8(end, width == 1   ? ((const uint8_t *)text)[i]
                            : width == 2 ? ((const uint16_t *)text)[i]
                                         : ((const uint32_t *)text)[i]);
    *end = '\0';
    return out;
}

static void visit_frames(bool (*is_known)(uint64_t place, void *context),
                         python_frame_visitor *visitor, void *context) {
    void *frame = innermost_frame();
    for (int depth = 0; frame && depth < PYTHON_MOST_FRAMES; frame = caller_of(frame), depth++) {
        PyObject *code = code_of(frame);
        if (!code || Py_TYPE(code) != &PyCode_Type)
            continue;
        if (!atomic_load(mark_of(code)))
            atomic_store(mark_of(code), true);
        if (is_known(
                hash_word(hash_word(started->epoch, (uintptr_t)code), (uint64_t)offset_of(frame)),
                context))
            continue;
        char file_space[1024];
        char name_space[256];
        const char *file =
            text_of(FIELD(PyObject *, code, layout.code_file), file_space, sizeof file_space);
        const char *name =
            text_of(FIELD(PyObject *, code, layout.code_name), name_space, sizeof name_space);
        // From 3.13 the interpreter puts a frame of its own under each __init__.
        if (strcmp(file, "__init__") != 0)
            visitor(file, name, line_of(frame), context);
    }
}

static bool is_self(PyObject *names, Py_ssize_t index) {
    char space[16];
    return strcmp(text_of(PyTuple_GetItem(names, index), space, sizeof space), "self") == 0;
}

// NULL unless its first variable is called that. The frame keeps the object alive.
static PyObject *self_of(void *frame) {
    enum { CODE_CELL_NAMES_IN_3_10 = 88 };
    PyObject *code = code_of(frame);
    if (!code || Py_TYPE(code) != &PyCode_Type)
        return NULL;
    PyObject *names = FIELD(PyObject *, code, layout.code_variables);
    if (!names || Py_TYPE(names) != &PyTuple_Type || Py_SIZE(names) == 0 || !is_self(names, 0))
        return NULL;
    // In 3.10 an argument that a closure uses is moved to a cell after the other variables.
    PyObject *cells = layout.minor == 10 ? FIELD(PyObject *, code, CODE_CELL_NAMES_IN_3_10) : NULL;
    Py_ssize_t slot = 0;
    for (Py_ssize_t i = 0; cells && i < Py_SIZE(cells); i++)
        slot = is_self(cells, i) ? Py_SIZE(names) + i : slot;
    uintptr_t word = FIELD(uintptr_t, frame, layout.frame_locals + slot * sizeof word);
    PyObject *self = (PyObject *)(word & ~(uintptr_t)PYTHON_TAG_BITS);
    return self && Py_TYPE(self) == &PyCell_Type ? FIELD(PyObject *, self, sizeof *self) : self;
}

static void list_selves(python_self found[PYTHON_MOST_SELVES]) {
    int count = 0;
    void *frame = innermost_frame();
    for (int depth = 0; frame && depth < PYTHON_MOST_FRAMES && count < PYTHON_MOST_SELVES;
         frame = caller_of(frame), depth++) {
        PyObject *self = self_of(frame);
        if (self && (count == 0 || found[count - 1].object != (uintptr_t)self))
            found[count++] = (python_self){(uintptr_t)self, (uintptr_t)Py_TYPE(self)};
    }
}

// Whether the field at `offset` is the object that the public attribute gives.
static bool field_is_attribute(PyObject *object, int offset, const char *name) {
    PyObject *value = PyObject_GetAttrString(object, name);
    bool same = value && value == FIELD(PyObject *, object, offset);
    Py_XDECREF(value);
    return same;
}

static void *frame_within(PyObject *frame_object) {
    if (frame_object == Py_None)
        return NULL;
    return layout.minor == 10 ? frame_object
                              : FIELD(void *, frame_object, layout.frame_object_frame);
}

// Each pointer is compared with a known good one before it is followed.
static bool frames_fit(void) {
    PyObject *object = (PyObject *)PyEval_GetFrame();
    PyObject *code = object ? PyObject_GetAttrString(object, "f_code") : NULL;
    PyObject *caller = code ? PyObject_GetAttrString(object, "f_back") : NULL;
    void *frame = caller ? frame_within(object) : NULL;
    bool fit = frame && frame == innermost_frame() && code_of(frame) == code &&
               caller_of(frame) == frame_within(caller) &&
               field_is_attribute(code, layout.code_file, "co_filename") &&
               field_is_attribute(code, layout.code_name, "co_name") &&
               line_of(frame) == PyFrame_GetLineNumber((PyFrameObject *)object);
    Py_XDECREF(code);
    Py_XDECREF(caller);
    return fit;
}

static bool string_fits(const char *sample) {
    char space[32];
    PyObject *string = PyUnicode_FromString(sample);
    bool fits = string && strcmp(text_of(string, space, sizeof space), sample) == 0;
    Py_XDECREF(string);
    return fits;
}

bool python_reader_start(void) {
    if (started)
        return true;
    const python_layout *known = python_layout_of((int)strtol(Py_GetVersion() + 2, NULL, 10));
    if (!known)
        return false;
    layout = *known;
    destructor *slot = &FIELD(destructor, &PyCode_Type, TYPE_DEALLOC);
    if (!frames_fit() || !string_fits("plain") || !string_fits("\xc3\xa9\xe2\x82\xac") ||
        (void *)*slot != PyType_GetSlot(&PyCode_Type, Py_tp_dealloc)) {
        PyErr_Clear();
        return false;
    }
    real_code_dealloc = *slot;
    *slot = code_dealloc;
    started = library->start_reading_frames(
        &(python_reader){
            .thread_state = (void *(*)(void))PyGILState_GetThisThreadState,
            .thread_frame = (int16_t)layout.thread_frame,
            .cframe_frame = (int16_t)layout.cframe_frame,
            .frame_previous = (int16_t)layout.frame_previous,
            .frame_instruction = (int16_t)layout.frame_instruction,
            .frame_code = (int16_t)(layout.minor == 10 ? layout.frame_code : 0),
            .visit = visit_frames,
            .selves = list_selves,
        },
        (const void *)PyEval_EvalCode);
    return true;
}
