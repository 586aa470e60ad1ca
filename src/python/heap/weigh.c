// Near the roots the walk is breadth first, and each container is a node of a tree, so that paths
// are short. The many items of a long collection need no path of their own. They are walked last in
// their tier, depth first, and all that they lead to is charged to the collection.
//
// Until `measure` is called, nothing runs but tp_traverse and built-in __sizeof__ methods.
#include "heap/weigh.h"

#include "heap/numpy.h"
#include "heap/sizes.h"
#include "heap/unreached.h"

enum { NAMED_ITEMS = 256, MOST_NODES = 1 << 21, LARGE_LEAF = 64 << 10 };
enum { HEAVY_BYTES = 128 << 10, HEAVY_DIVISOR = 4096 };
enum { TYPE_SLOTS = 512, RING_SLOTS = 32, DEEPEST_BACKLOG = 256 };

// An object, and the node that it is charged to. As a node, the one above it: zero for a root.
typedef struct {
    PyObject *object;
    size_t node;
} charge;

typedef struct {
    charge link;
    int64_t bytes;
} node;

typedef struct {
    region storage;
    size_t count;
} pile;

typedef struct {
    size_rules rules;
    budget account;
    bool is_full;
    seen_set seen;
    pile nodes, backlog, long_ones, measured; // All but the first are of charges.
    size_t expanded;                          // So many nodes' children have been visited.
    bool is_flat;                             // No nodes are made.
    int64_t in_malloc;

    // As in scan.c, each reference waits here while its target is fetched.
    charge waiting[RING_SLOTS];
    size_t oldest;
    size_t owner; // Of the references that are being visited.
    size_t visits, first_visit, end_of_visits;

    type_size types[TYPE_SLOTS];
} walk;

static inline void *append(walk *state, pile *to, size_t size) {
    static node nowhere;
    size_t bytes = (to->count + 1) * size;
    if (bytes <= to->storage.bytes || region_fit(&to->storage, 2 * bytes, &state->account))
        return (char *)to->storage.start + to->count++ * size;
    state->is_full = true;
    return &nowhere;
}

#define PUSH(state, name, type, ...) \
    (*(type *)append(state, &(state)->name, sizeof(type)) = (type){__VA_ARGS__})
#define NODES(state) ((node *)(state)->nodes.storage.start)
#define CHARGES(state, name) ((charge *)(state)->name.storage.start)

static inline type_size *kind_of(walk *state, PyObject *object) {
    type_size *slot = &state->types[((uintptr_t)Py_TYPE(object) >> 4) % TYPE_SLOTS];
    if (slot->type != Py_TYPE(object))
        *slot = sizes_of_type(Py_TYPE(object), &state->rules);
    return slot;
}

// The collector stops tracking a tuple or dict that holds no container. Any other untracked object
// may be half built.
static inline bool leads_on(const type_size *kind, PyObject *object) {
    if (kind->form == FORM_ARRAY)
        return ((numpy_array *)object)->base || numpy_owned_objects((numpy_array *)object);
    return kind->is_container && has_gc_header(object) &&
           (header_of(object)->next || kind->is_dict || kind->form == FORM_ITEMS);
}

static inline bool is_text(PyObject *object) {
    return Py_TYPE(object) == &PyUnicode_Type;
}

typedef struct {
    walk *state;
    visitproc visit;
} visitor;

static int visit_unless_text(PyObject *object, void *argument) {
    const visitor *next = argument;
    return is_text(object) ? 0 : next->visit(object, next->state);
}

// Returns what `visit` stopped it with. A dict may or may not show the collector keys that are
// texts, so all its texts are taken from its table.
static int visit_children(walk *state, PyObject *object, visitproc visit) {
    const type_size kind = *kind_of(state, object);
    bool is_plain_dict = kind.type == &PyDict_Type;
    int stop = 0;
    if (kind.is_dict && !is_plain_dict)
        stop = fields_of(kind.type)->traverse(object, visit_unless_text, &(visitor){state, visit});
    else if (kind.is_container && !is_plain_dict)
        stop = fields_of(kind.type)->traverse(object, visit, state);
    PyObject *key = NULL;
    PyObject *value = NULL;
    Py_ssize_t left = kind.is_dict ? PyDict_Size(object) : 0;
    for (Py_ssize_t at = 0; left-- > 0 && !stop && PyDict_Next(object, &at, &key, &value);) {
        stop = is_plain_dict || is_text(value) ? visit(value, state) : 0;
        stop = !stop && (is_plain_dict || is_text(key)) ? visit(key, state) : stop;
    }
    if (kind.form != FORM_ARRAY)
        return stop;
    const numpy_array *array = (const numpy_array *)object;
    stop = !stop && array->base ? visit(array->base, state) : stop;
    PyObject **items = (PyObject **)array->data;
    for (Py_ssize_t i = 0, count = numpy_owned_objects(array); i < count && !stop; i++)
        stop = items[i] ? visit(items[i], state) : 0;
    return stop;
}

// A class is named by a root or by the class around it, and not by whichever instance comes first.
static inline bool names_classes(walk *state, size_t index) {
    const charge *link = &NODES(state)[index].link;
    return !link->node || (Py_TYPE(link->object) == &PyDict_Type &&
                           (fields_of(Py_TYPE(NODES(state)[link->node].link.object))->flags &
                            Py_TPFLAGS_TYPE_SUBCLASS));
}

__attribute__((always_inline)) static inline void take(walk *state, charge found) {
    PyObject *object = found.object;
    type_size *kind = kind_of(state, object);
    if (kind->is_class && !names_classes(state, found.node))
        return;
    // What has one reference is met once. The collector's objects are marked for unreached.c.
    bool may_recur = reference_count(object) != 1 ||
                     (kind->is_container && (kind->is_class || header_of(object)->next));
    if (may_recur && !seen_is_new(&state->seen, object, true))
        return;
    int64_t bytes = (int64_t)sizes_of(kind, object, &state->in_malloc);
    bool has_children = leads_on(kind, object);
    if (!state->is_flat && (has_children || kind->is_measured || bytes >= LARGE_LEAF) &&
        state->nodes.count < MOST_NODES) {
        PUSH(state, nodes, node, found, 0);
        found.node = state->nodes.count - 1;
    } else if (has_children) {
        PUSH(state, backlog, charge, object, found.node);
    }
    if (kind->is_measured)
        PUSH(state, measured, charge, object, found.node);
    NODES(state)[found.node].bytes += bytes;
}

static inline int visit(PyObject *object, void *argument) {
    walk *state = argument;
    __builtin_prefetch(object);
    charge *slot = &state->waiting[state->oldest++ % RING_SLOTS];
    charge due = *slot;
    *slot = (charge){object, state->owner};
    if (due.object)
        take(state, due);
    return 0;
}

static void work_off_backlog(walk *state) {
    size_t owner = state->owner;
    while (state->backlog.count) {
        charge next = CHARGES(state, backlog)[--state->backlog.count];
        state->owner = next.node;
        visit_children(state, next.object, visit);
    }
    state->owner = owner;
}

static int visit_some(PyObject *object, void *argument) {
    walk *state = argument;
    size_t at = state->visits++;
    if (at < state->first_visit || at >= state->end_of_visits)
        return at >= state->end_of_visits;
    if (state->backlog.count >= DEEPEST_BACKLOG)
        work_off_backlog(state);
    return visit(object, state);
}

// Returns whether it has children beyond `end`.
static bool expand(walk *state, size_t index, size_t first, size_t end) {
    PyObject *object = NODES(state)[index].link.object;
    state->owner = index;
    state->visits = 0;
    state->first_visit = first;
    state->end_of_visits = end;
    return leads_on(kind_of(state, object), object) && visit_children(state, object, visit_some);
}

static void settle(walk *state) {
    do {
        work_off_backlog(state);
        for (int i = 0; i < RING_SLOTS; i++)
            visit(NULL, state);
    } while (state->backlog.count);
}

static void spread(walk *state) {
    for (settle(state); state->expanded < state->nodes.count; settle(state))
        for (; state->expanded < state->nodes.count; state->expanded++) {
            bool is_root = !NODES(state)[state->expanded].link.node;
            if (expand(state, state->expanded, 0, is_root ? SIZE_MAX : NAMED_ITEMS))
                PUSH(state, long_ones, charge, NULL, state->expanded);
        }
    state->is_flat = true;
    for (size_t i = 0; i < state->long_ones.count; i++) {
        expand(state, CHARGES(state, long_ones)[i].node, NAMED_ITEMS, SIZE_MAX);
        settle(state);
    }
    state->long_ones.count = 0;
    state->is_flat = false;
}

static size_t add_root(walk *state, PyObject *root) {
    PUSH(state, nodes, node, {root, 0}, 0);
    return state->nodes.count - 1;
}

static void walk_from_roots(walk *state, PyObject *tiers) {
    // No root is reached through another, as a module's globals would be through its functions.
    for (int pass = 0; pass < 2; pass++)
        for (Py_ssize_t i = 0; i < PyList_Size(tiers); i++) {
            PyObject *tier = PyList_GetItem(tiers, i);
            for (Py_ssize_t at = 0; at < PyList_Size(tier); at++)
                if (pass == 0)
                    seen_is_new(&state->seen, PyList_GetItem(tier, at), true);
                else
                    add_root(state, PyList_GetItem(tier, at));
            spread(state);
        }
}

static void walk_the_rest(walk *state, gc_generation *generations[GC_LISTS], PyObject *roots[2]) {
    unreached_table rest = {0};
    state->is_full |= !unreached_find(&rest, generations, &state->seen);
    for (int is_garbage = 0; is_garbage < 2; is_garbage++) {
        size_t root = add_root(state, roots[is_garbage]);
        for (size_t i = 0; i < rest.slot_count; i++) {
            PyObject *object = rest.slots[i].object;
            if (!object || !(is_garbage || unreached_is_held(&rest.slots[i])) ||
                !seen_is_new(&state->seen, object, false))
                continue;
            take(state, (charge){object, root});
            spread(state);
        }
    }
    region_free(&rest.storage, &state->account);
}

static bool add_measured(walk *state, PyObject *measure) {
    PyObject *things = PyList_New((Py_ssize_t)state->measured.count);
    for (size_t i = 0; things && i < state->measured.count; i++)
        PyList_SetItem(things, (Py_ssize_t)i, Py_NewRef(CHARGES(state, measured)[i].object));
    PyObject *sizes = things ? PyObject_CallFunctionObjArgs(measure, things, NULL) : NULL;
    for (size_t i = 0; sizes && !PyErr_Occurred() && i < state->measured.count; i++) {
        PyObject *size = PyList_GetItem(sizes, (Py_ssize_t)i);
        int64_t bytes = size ? PyLong_AsLongLong(size) : 0;
        NODES(state)[CHARGES(state, measured)[i].node].bytes += bytes;
        state->in_malloc += bytes;
    }
    Py_DecRef(sizes);
    Py_DecRef(things);
    return !PyErr_Occurred();
}

// A node stands after its parent. Once it is listed, its bytes give way to its row's index.
static PyObject *list_heavy(walk *state) {
    node *nodes = NODES(state);
    for (size_t i = state->nodes.count - 1; i > 0; i--)
        nodes[nodes[i].link.node].bytes += nodes[i].bytes;
    long long total = nodes[0].bytes;
    int64_t least = total / HEAVY_DIVISOR > HEAVY_BYTES ? total / HEAVY_DIVISOR : HEAVY_BYTES;
    nodes[0].bytes = -1;
    PyObject *rows = PyList_New(0);
    for (node *next = nodes + 1; rows && next < nodes + state->nodes.count; next++) {
        if (next->bytes < least)
            continue;
        PyObject *row = Py_BuildValue("LOL", (long long)nodes[next->link.node].bytes,
                                      next->link.object, (long long)next->bytes);
        next->bytes = PyList_Size(rows);
        if (!row || PyList_Append(rows, row) < 0)
            Py_CLEAR(rows);
        Py_DecRef(row);
    }
    return rows ? Py_BuildValue("LLN", total, (long long)state->in_malloc, rows) : NULL;
}

static PyObject *weigh(PyObject *Py_UNUSED(module), PyObject *arguments) {
    static walk whole; // Too large for a small thread's stack. Only one thread is `alone`.
    walk *state = &whole;
    *state = (walk){.seen.account = &state->account, .expanded = 1};
    PyObject *tiers = NULL;
    PyObject *unreached[2];
    PyObject *array_type = NULL;
    PyObject *measure = NULL;
    Py_ssize_t memory_limit = 0;
    gc_generation *generations[GC_LISTS];
    if (!PyArg_ParseTuple(arguments, "O!(OO)O!OO!On", &PyList_Type, &tiers, &unreached[0],
                          &unreached[1], &PyTuple_Type, &state->rules.sized, &array_type,
                          &PyTuple_Type, &state->rules.measured, &measure, &memory_limit) ||
        !interpreter_check() || !interpreter_generations(generations))
        return NULL;
    state->rules.array_type = PyType_Check(array_type) ? (PyTypeObject *)array_type : NULL;
    state->account.limit = (size_t)memory_limit;
    add_root(state, NULL); // The parent of the roots.
    if (!state->is_full) {
        walk_from_roots(state, tiers);
        walk_the_rest(state, generations, unreached);
    }
    bool is_whole = !state->is_full && !state->seen.is_full;
    PyObject *result = !is_whole                      ? PyErr_NoMemory()
                       : add_measured(state, measure) ? list_heavy(state)
                                                      : NULL;
    seen_free(&state->seen);
    pile *piles[] = {&state->nodes, &state->backlog, &state->long_ones, &state->measured};
    for (size_t i = 0; i < sizeof piles / sizeof(pile *); i++)
        region_free(&piles[i]->storage, &state->account);
    return result;
}

int weigh_add_functions(PyObject *module) {
    static PyMethodDef functions[] = {{"weigh", weigh, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
    return PyModule_AddFunctions(module, functions);
}
