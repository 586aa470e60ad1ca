#include "heap/suspects.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { WORD = sizeof(uint64_t), SMALLEST_PAGE = 4096 };

static int by_value(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

bool word_set_read(PyObject *list, word_set *set) {
    Py_ssize_t count = PyList_Size(list);
    if (count < 0)
        return false;
    *set = (word_set){PyMem_Malloc((count + 1) * WORD), count};
    if (!set->items)
        return PyErr_NoMemory() != NULL;
    for (Py_ssize_t i = 0; i < count; i++)
        set->items[i] = PyLong_AsUnsignedLongLongMask(PyList_GetItem(list, i));
    qsort(set->items, set->count, WORD, by_value);
    return !PyErr_Occurred();
}

bool word_set_has(word_set set, uint64_t word) {
    return set.count && word >= set.items[0] && word <= set.items[set.count - 1] &&
           bsearch(&word, set.items, set.count, WORD, by_value);
}

holding suspects_holding(PyTypeObject *type) {
    const unsigned long built_in = Py_TPFLAGS_LIST_SUBCLASS | Py_TPFLAGS_TUPLE_SUBCLASS |
                                   Py_TPFLAGS_BYTES_SUBCLASS | Py_TPFLAGS_UNICODE_SUBCLASS |
                                   Py_TPFLAGS_DICT_SUBCLASS | Py_TPFLAGS_BASE_EXC_SUBCLASS |
                                   Py_TPFLAGS_TYPE_SUBCLASS;
    const type_fields *fields = fields_of(type);
    if (fields->flags & Py_TPFLAGS_LONG_SUBCLASS)
        return HOLDS_AS_INT;
    if (fields->flags & built_in)
        return HOLDS_NONE;
    for (PyTypeObject *base = type; base; base = PyType_GetSlot(base, Py_tp_base))
        if (strcmp(fields_of(base)->name, "pybind11_object") == 0)
            return HOLDS_IN_CPP_OBJECT;
    // Only the interpreter's own static types have no module in their names.
    bool is_foreign = (fields->flags & Py_TPFLAGS_HEAPTYPE) || strchr(fields->name, '.');
    return is_foreign || type == &PyCapsule_Type ? HOLDS_IN_STRUCT : HOLDS_NONE;
}

// The kernel reports a bad address, where a plain read would crash. Returns the words copied.
static size_t copy_words(uint64_t *to, uintptr_t from, size_t count) {
    struct iovec here = {to, count * WORD};
    struct iovec there = {(void *)from, count * WORD}; // NOLINT(*-no-int-to-ptr)
    ssize_t got = process_vm_readv(getpid(), &here, 1, &there, 1, 0);
    return got < 0 ? 0 : (size_t)got / WORD;
}

// Some types allocate less than their stated size, so only the object's own page is read directly.
__attribute__((no_sanitize("address"))) static size_t
struct_words(PyObject *object, uint64_t words[MOST_HELD_ADDRESSES]) {
    size_t count = ((size_t)fields_of(Py_TYPE(object))->basic_size - sizeof *object) / WORD;
    count = count < MOST_HELD_ADDRESSES ? count : MOST_HELD_ADDRESSES;
    const volatile uint64_t *start = (const uint64_t *)(object + 1);
    if ((uintptr_t)object % SMALLEST_PAGE + sizeof *object + count * WORD > SMALLEST_PAGE)
        return copy_words(words, (uintptr_t)start, count);
    for (size_t i = 0; i < count; i++)
        words[i] = start[i];
    return count;
}

// It came from `new`, and glibc keeps a chunk's size, with three flags, in the word before it.
static size_t cpp_object_words(PyObject *object, uint64_t words[MOST_HELD_ADDRESSES]) {
    uintptr_t start = *(const uintptr_t *)(object + 1);
    uint64_t chunk = 0;
    if (start % (2UL * WORD) || !copy_words(&chunk, start - WORD, 1))
        return 0;
    size_t count = chunk / WORD - 1;
    return count % 2 && count <= MOST_HELD_ADDRESSES ? copy_words(words, start, count) : 0;
}

size_t suspects_addresses(PyObject *object, holding how, word_set blocks,
                          uint64_t held[MOST_HELD_ADDRESSES]) {
    size_t count = 0;
    if (how == HOLDS_AS_INT)
        held[count++] = PyLong_AsUnsignedLongLongMask(object);
    else if (how == HOLDS_IN_STRUCT)
        count = struct_words(object, held);
    else if (how == HOLDS_IN_CPP_OBJECT)
        count = cpp_object_words(object, held);
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (word_set_has(blocks, held[i]))
            held[found++] = held[i];
    return found;
}
