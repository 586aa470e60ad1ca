#include "heap/sizes.h"

#include <stdlib.h>
#include <string.h>

#include "heap/numpy.h"

// An instance of a Python class has its attributes' values, and pointers to them, out of sight.
enum { MANAGED_DICT_FLAG = 1 << 4, MANAGED_DICT_BYTES = 64 };

typedef struct {
    PyObject head;
    Py_ssize_t length;
    Py_hash_t hash;
    unsigned interned : 2, bytes_per_character : 3;
} text_fields;

typedef struct {
    PyVarObject head;
    PyObject **items;
    Py_ssize_t allocated;
} list_fields;

static PyTypeObject *base_among(PyTypeObject *type, PyObject *types) {
    for (Py_ssize_t i = 0; i < Py_SIZE(types); i++)
        if (PyType_IsSubtype(type, (PyTypeObject *)PyTuple_GetItem(types, i)))
            return (PyTypeObject *)PyTuple_GetItem(types, i);
    return NULL;
}

// From the table of the built-in type itself, whatever a subclass overrides.
static PyCFunction size_method(PyTypeObject *type) {
    const PyMethodDef *method = type ? PyType_GetSlot(type, Py_tp_methods) : NULL;
    for (; method && method->ml_name; method++)
        if (strcmp(method->ml_name, "__sizeof__") == 0 && method->ml_flags == METH_NOARGS)
            return method->ml_meth;
    return NULL;
}

type_size sizes_of_type(PyTypeObject *type, const size_rules *rules) {
    unsigned long flags = fields_of(type)->flags;
    type_size kind = {
        .type = type,
        .is_container = flags & Py_TPFLAGS_HAVE_GC,
        .is_dict = flags & Py_TPFLAGS_DICT_SUBCLASS,
        .is_class = flags & Py_TPFLAGS_TYPE_SUBCLASS,
        .is_measured = base_among(type, rules->measured) != NULL,
        .bytes = (size_t)fields_of(type)->basic_size,
        .size_of = size_method(base_among(type, rules->sized)),
    };
    kind.bytes += kind.is_container ? sizeof(gc_header) : 0;
    kind.bytes += flags & MANAGED_DICT_FLAG ? MANAGED_DICT_BYTES : 0;
    if (flags & Py_TPFLAGS_UNICODE_SUBCLASS) {
        kind.form = FORM_TEXT;
        kind.bytes = sizeof(text_fields) + (interpreter_minor() < 12 ? sizeof(void *) : 0);
    } else if (flags & Py_TPFLAGS_LONG_SUBCLASS) {
        kind.bytes += sizeof(uint32_t); // Nearly all have one digit.
    } else if (flags & (Py_TPFLAGS_TUPLE_SUBCLASS | Py_TPFLAGS_BYTES_SUBCLASS)) {
        kind.form = FORM_ITEMS;
    } else if (flags & Py_TPFLAGS_LIST_SUBCLASS) {
        kind.form = FORM_LIST;
    } else if (rules->array_type && PyType_IsSubtype(type, rules->array_type)) {
        kind.form = FORM_ARRAY;
    } else if (kind.size_of) {
        kind.form = FORM_ASKED;
    }
    return kind;
}

// An extension that hands over a buffer makes a capsule the array's base. DLPack only lends one.
static bool hands_over(PyObject *base) {
    if (!base || Py_TYPE(base) != &PyCapsule_Type)
        return false;
    const char *name = PyCapsule_GetName(base);
    return !name || !strstr(name, "dltensor");
}

static size_t array_bytes(const numpy_array *array) {
    bool owns = (array->flags & NUMPY_OWNS_DATA) || hands_over(array->base);
    size_t most = 0;
    for (int i = 0; owns && i < array->dimension_count; i++) {
        size_t extent = (size_t)labs(array->dimensions[i] * array->strides[i]);
        if (array->dimensions[i] == 0)
            return 0;
        most = array->dimensions[i] > 1 && extent > most ? extent : most;
    }
    return most;
}

// Asking costs more than all else, and most dicts are so small that their tables are alike.
static size_t asked_bytes(type_size *kind, PyObject *object) {
    enum { SMALL_DICT = 5, LARGEST_SMALL_TABLE = 192, SMALLEST_TABLE = 112 };
    Py_ssize_t length = kind->is_dict ? PyDict_Size(object) : 0;
    bool is_small = length > 0 && length <= SMALL_DICT;
    if (is_small && kind->smallest_table)
        return kind->smallest_table;
    PyObject *answer = kind->size_of(object, NULL);
    Py_ssize_t beyond = (answer ? PyLong_AsSsize_t(answer) : 0) - fields_of(kind->type)->basic_size;
    if (!answer)
        PyErr_Clear();
    Py_DecRef(answer);
    if (is_small && beyond >= SMALLEST_TABLE && beyond <= LARGEST_SMALL_TABLE)
        kind->smallest_table = (size_t)beyond;
    return beyond > 0 ? (size_t)beyond : 0;
}

size_t sizes_of_varying(type_size *kind, PyObject *object, int64_t *in_malloc) {
    size_t within = 0;
    size_t apart = 0;
    if (kind->form == FORM_TEXT) {
        const text_fields *text = (const text_fields *)object;
        within = (size_t)(text->length + 1) * text->bytes_per_character;
    } else if (kind->form == FORM_ITEMS) {
        within = (size_t)(Py_SIZE(object) * fields_of(kind->type)->item_size);
    } else if (kind->form == FORM_LIST) {
        Py_ssize_t slots = ((const list_fields *)object)->allocated; // Negative while it is sorted.
        apart = slots > 0 ? (size_t)slots * sizeof(PyObject *) : 0;
    } else if (kind->form == FORM_ASKED) {
        apart = asked_bytes(kind, object);
    } else {
        // Its numbers and its shape are two blocks from malloc, however small.
        const numpy_array *array = (const numpy_array *)object;
        size_t owned = array_bytes(array) + (size_t)(array->dimension_count + 2) * BLOCK_GRAIN;
        *in_malloc += (int64_t)owned;
        return sizes_block(kind->bytes, in_malloc) + owned;
    }
    return sizes_block(kind->bytes + within, in_malloc) + sizes_block(apart, in_malloc);
}
