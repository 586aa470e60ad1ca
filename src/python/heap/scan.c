// A table from address to node would cost a cache miss per reference. So, as the collector does,
// the scan borrows the `previous` word of each object's header, and rebuilds it from the list
// order.
//
// That is safe because, from borrow_headers to return_headers:
//  1. the GIL is held, and nothing runs but tp_traverse, which the collector calls in the same
//  state;
//  2. no object is created, freed, tracked or untracked;
//  3. every way out, failures included, passes through return_headers.
#include "heap/scan.h"

#include "base/hash.h"
#include "heap/numpy.h"

#include <time.h>

// A borrowed word: the collector's flags, the node, its latest incoming edge, and these two bits.
// No pointer has the top bit set.
#define WORD_BORROWED (UINT64_C(1) << 63)
#define WORD_ANCHORED (UINT64_C(1) << 62)
enum { NODE_SHIFT = 2, EDGE_SHIFT = NODE_SHIFT + GRAPH_ID_BITS };

enum { CLOCK_INTERVAL = 1 << 14, PREFETCH_DISTANCE = 16, KIND_SLOTS = 1024, SMALL_CONTAINER = 16 };
enum { RING_SLOTS = 32, LIST_PREFETCH_BYTES = 512 };
// Any other kind is KIND_HOLDING plus a `holding`.
enum { KIND_PLAIN, KIND_WATCHED, KIND_ARRAY, KIND_GREENLET, KIND_SUSPECT, KIND_HOLDING };

// The word of an object that has no header to borrow.
typedef struct {
    PyObject *object;
    uintptr_t word;
} outsider;

typedef struct {
    PyObject *target; // NULL in an empty slot.
    node_id source;
} reference;

typedef struct {
    graph *heap;
    const scan_request *request;
    double deadline;
    PyObject *failure; // The type of exception to raise.

    gc_generation *generations[GC_LISTS];
    node_id list_end[GC_LISTS];

    // Nearly every reference costs a cache miss. Each waits in this ring while its target is
    // fetched, so that many misses overlap.
    reference waiting[RING_SLOTS];
    size_t oldest;
    node_id visiting;

    node_id source;       // Of the latest reference to be recorded.
    edge_id source_edges; // The first edge that it made.

    region outsiders; // Open addressing, at most half full.
    size_t outsider_count, outsider_slots;

    struct {
        PyTypeObject *type;
        unsigned kind;
    } kinds[KIND_SLOTS];
} scan;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static bool may_continue(scan *state, node_id node) {
    if (node % CLOCK_INTERVAL < 2 && now() > state->deadline)
        state->failure = PyExc_TimeoutError;
    return !state->failure;
}

static node_id node_in(uintptr_t word) {
    return (word >> NODE_SHIFT) & GRAPH_MOST_IDS;
}

static edge_id edge_in(uintptr_t word) {
    return (word >> EDGE_SHIFT) & GRAPH_MOST_IDS;
}

static unsigned classify(const scan_request *request, PyTypeObject *type) {
    if (request->array_type && PyType_IsSubtype(type, request->array_type))
        return KIND_ARRAY;
    if (request->greenlet_type && PyType_IsSubtype(type, request->greenlet_type))
        return KIND_GREENLET;
    for (Py_ssize_t i = 0; i < Py_SIZE(request->watched); i++)
        if (PyType_IsSubtype(type, (PyTypeObject *)PyTuple_GetItem(request->watched, i)))
            return KIND_WATCHED;
    for (Py_ssize_t i = 0; i < Py_SIZE(request->families); i++) {
        const type_fields *model = fields_of((PyTypeObject *)PyTuple_GetItem(request->families, i));
        if (model->traverse && model->traverse == fields_of(type)->traverse)
            return KIND_WATCHED;
    }
    if (word_set_has(request->native_types, (uintptr_t)type))
        return KIND_SUSPECT;
    holding how = request->native_blocks.count ? suspects_holding(type) : HOLDS_NONE;
    return how == HOLDS_NONE ? KIND_PLAIN : KIND_HOLDING + how;
}

static bool is_suspect(const scan *state, PyObject *object, unsigned kind) {
    uint64_t held[MOST_HELD_ADDRESSES];
    return kind == KIND_SUSPECT ||
           suspects_addresses(object, kind - KIND_HOLDING, state->request->native_blocks, held) > 0;
}

static inline unsigned kind_of(scan *state, PyObject *object) {
    PyTypeObject *type = Py_TYPE(object);
    size_t slot = ((uintptr_t)type >> 4) % KIND_SLOTS;
    if (state->kinds[slot].type != type) {
        state->kinds[slot].type = type;
        state->kinds[slot].kind = classify(state->request, type);
    }
    return state->kinds[slot].kind;
}

// A greenlet that has started says that it is not the collector's, and stays on its lists.
static inline bool has_header(scan *state, PyObject *object) {
    return has_gc_header(object) ||
           (state->request->greenlet_type && kind_of(state, object) == KIND_GREENLET);
}

static inline bool make_room(scan *state, node_id count) {
    graph *heap = state->heap;
    if (heap->node_end + count <= heap->node_capacity ||
        graph_fit_nodes(heap, heap->node_end + count))
        return true;
    state->failure = PyExc_MemoryError;
    return false;
}

static inline bool add_node(scan *state, PyObject *object, uintptr_t *word) {
    graph *heap = state->heap;
    if (!make_room(state, 1))
        return false;
    heap->objects[heap->node_end] = object;
    *word = WORD_BORROWED | (uintptr_t)heap->node_end++ << NODE_SHIFT | (*word & GC_FLAG_BITS);
    return true;
}

static outsider *outsider_slot(outsider *table, size_t slots, const PyObject *object) {
    size_t at = hash_word(HASH_SEED, (uintptr_t)object) & (slots - 1);
    while (table[at].object && table[at].object != object)
        at = (at + 1) & (slots - 1);
    return &table[at];
}

static bool grow_outsiders(scan *state) {
    size_t slots = state->outsider_slots ? 2 * state->outsider_slots : 4096;
    region larger = {0};
    if (!region_fit(&larger, slots * sizeof(outsider), &state->heap->account)) {
        state->failure = PyExc_MemoryError;
        return false;
    }
    const outsider *old = state->outsiders.start;
    for (size_t i = 0; i < state->outsider_slots; i++)
        if (old[i].object)
            *outsider_slot(larger.start, slots, old[i].object) = old[i];
    region_free(&state->outsiders, &state->heap->account);
    state->outsiders = larger;
    state->outsider_slots = slots;
    return true;
}

static uintptr_t *outsider_word(scan *state, PyObject *object) {
    if (2 * state->outsider_count >= state->outsider_slots && !grow_outsiders(state))
        return NULL;
    outsider *slot = outsider_slot(state->outsiders.start, state->outsider_slots, object);
    if (!slot->object) {
        if (!add_node(state, object, &slot->word))
            return NULL;
        slot->object = object;
        state->outsider_count++;
    }
    return &slot->word;
}

// False for the many arrays that hold nothing but their own numbers, or another such array's.
static bool array_matters(scan *state, PyObject *object) {
    const numpy_array *array = (const numpy_array *)object;
    PyObject *base = array->base;
    if (!base)
        return numpy_owned_objects(array) > 0;
    if (Py_TYPE(base) != state->request->array_type)
        return has_gc_header(base) || kind_of(state, base) == KIND_WATCHED ||
               kind_of(state, base) == KIND_ARRAY;
    array = (const numpy_array *)base;
    return array->base || numpy_owned_objects(array) > 0;
}

static inline bool outsider_matters(scan *state, PyObject *object) {
    unsigned kind = kind_of(state, object);
    return kind == KIND_WATCHED || (kind == KIND_ARRAY && array_matters(state, object)) ||
           (kind >= KIND_SUSPECT && is_suspect(state, object, kind));
}

// A struct sequence shows its own class too.
static int stop_if_it_matters(PyObject *object, void *state) {
    return has_header(state, object)
               ? !(fields_of(Py_TYPE(object))->flags & Py_TPFLAGS_TYPE_SUBCLASS)
               : outsider_matters(state, object);
}

static inline bool is_any_tuple(PyObject *object) {
    return fields_of(Py_TYPE(object))->flags & Py_TPFLAGS_TUPLE_SUBCLASS;
}

// The collector stops tracking a tuple or dict that holds no container, but it may hold an array.
// It never starts to track a struct sequence that C has made, such as the result of torch.topk.
// Any other untracked object may be half built, and is left alone.
static uintptr_t *untracked_word(scan *state, PyObject *object) {
    gc_header *header = header_of(object);
    bool is_tuple = is_any_tuple(object);
    if ((!is_tuple && Py_TYPE(object) != &PyDict_Type) || header->next ||
        header->previous > GC_FLAG_BITS || reference_count(object) <= 0)
        return NULL;
    // Most are small and hold only text and numbers: looking is cheaper than making a node.
    if ((is_tuple ? Py_SIZE(object) : PyDict_Size(object)) <= SMALL_CONTAINER &&
        !fields_of(Py_TYPE(object))->traverse(object, stop_if_it_matters, state))
        return NULL;
    return add_node(state, object, &header->previous) ? &header->previous : NULL;
}

static inline void record(scan *state, PyObject *object, node_id source) {
    uintptr_t *word = NULL;
    if (has_header(state, object)) {
        word = &header_of(object)->previous;
        if (!(*word & WORD_BORROWED))
            word = untracked_word(state, object);
    } else if (outsider_matters(state, object)) {
        word = outsider_word(state, object);
    }
    if (!word || (*word & WORD_ANCHORED))
        return;

    graph *heap = state->heap;
    if (source != state->source) {
        state->source = source;
        state->source_edges = heap->edge_end;
    }
    edge_id latest = edge_in(*word);
    if (latest >= state->source_edges) {
        heap->unexplained[node_in(*word)]++; // graph_retain adds one for each edge, and subtracts.
        return;
    }
    if (heap->edge_end >= heap->edge_capacity && !graph_fit_edges(heap, heap->edge_end + 1)) {
        state->failure = PyExc_MemoryError;
        return;
    }
    heap->edges[heap->edge_end] = (edge){.node = state->source, .next = latest};
    *word += (uintptr_t)(heap->edge_end++ - latest) << EDGE_SHIFT;
}

static inline void exchange(scan *state, reference fresh) {
    reference *slot = &state->waiting[state->oldest++ % RING_SLOTS];
    reference due = *slot;
    *slot = fresh;
    if (due.target && !state->failure)
        record(state, due.target, due.source);
}

static int visit(PyObject *object, void *argument) {
    scan *state = argument;
    __builtin_prefetch(object);
    if (object)
        __builtin_prefetch(&header_of(object)->previous, 1);
    exchange(state, (reference){object, state->visiting});
    return state->failure ? -1 : 0;
}

static void record_all_waiting(scan *state) {
    for (int i = 0; i < RING_SLOTS; i++)
        exchange(state, (reference){0});
}

static void visit_array(scan *state, const numpy_array *array) {
    state->heap->flags[state->visiting] |= NODE_OPAQUE;
    visit(array->base, state);
    PyObject **items = (PyObject **)array->data;
    for (Py_ssize_t i = 0, count = numpy_owned_objects(array); i < count && !state->failure; i++)
        visit(items[i], state);
}

static inline void visit_children(scan *state, node_id node) {
    PyObject *object = state->heap->objects[node];
    if (reference_count(object) == 0)
        return; // Another thread is freeing it.
    state->visiting = node;
    const type_fields *type = fields_of(Py_TYPE(object));
    if (type->flags & Py_TPFLAGS_HAVE_GC)
        type->traverse(object, visit, state);
    unsigned kind = kind_of(state, object);
    if (kind == KIND_WATCHED)
        state->heap->flags[node] |= NODE_WATCHED;
    else if (kind == KIND_GREENLET)
        state->heap->flags[node] |= NODE_GREENLET;
    else if (kind == KIND_ARRAY)
        visit_array(state, (const numpy_array *)object);
    else if (kind >= KIND_SUSPECT && is_suspect(state, object, kind))
        state->heap->flags[node] |= NODE_SUSPECT;
}

static node_id anchor(scan *state, PyObject *object) {
    if (!object || !has_gc_header(object))
        return 0;
    uintptr_t *word = &header_of(object)->previous;
    if (!(*word & WORD_BORROWED) && !untracked_word(state, object))
        return 0;
    if (*word & WORD_ANCHORED)
        return 0;
    *word |= WORD_ANCHORED;
    state->heap->flags[node_in(*word)] |= NODE_ANCHORED;
    return node_in(*word);
}

// Nearly every object leads to a module, through its class or its functions' globals. Modules and
// the classes that they name are alive anyway, and leaving out the references to them keeps the
// ancestors of a tensor few.
static void visit_modules(scan *state) {
    graph *heap = state->heap;
    PyObject *modules = PyImport_GetModuleDict();
    PyObject *module = NULL;
    size_t count = 0;
    for (Py_ssize_t at = 0; PyDict_Next(modules, &at, NULL, &module);) {
        if (!PyModule_Check(module) || !anchor(state, module))
            continue;
        node_id globals = anchor(state, PyModule_GetDict(module));
        if (globals) {
            heap->flags[globals] |= NODE_NAMESPACE;
            heap->queue[count++] = globals;
        }
    }
    for (size_t i = 0; i < count; i++)
        visit_children(state, heap->queue[i]);
    record_all_waiting(state);
    for (size_t i = 0; i < count; i++) {
        PyObject *value = NULL;
        for (Py_ssize_t at = 0; PyDict_Next(heap->objects[heap->queue[i]], &at, NULL, &value);)
            if (fields_of(Py_TYPE(value))->flags & Py_TPFLAGS_TYPE_SUBCLASS)
                anchor(state, value);
    }
}

// No object need refer to a struct sequence that a running function has in a variable.
static void add_variables(scan *state) {
    PyObject *frames = state->request->frames;
    for (Py_ssize_t i = 0; i < Py_SIZE(frames); i++) {
        PyObject *variables = PyTuple_GetItem(PyList_GetItem(frames, i), 2);
        for (Py_ssize_t at = 0; at < Py_SIZE(variables); at++) {
            PyObject *value = PyLong_AsVoidPtr(PyList_GetItem(variables, at));
            if (value && is_any_tuple(value) && has_gc_header(value))
                untracked_word(state, value);
        }
    }
}

static void visit_the_rest(scan *state) {
    graph *heap = state->heap;
    for (node_id node = 1; node < heap->node_end && may_continue(state, node); node++) {
        if (node + PREFETCH_DISTANCE < heap->node_end)
            __builtin_prefetch(heap->objects[node + PREFETCH_DISTANCE]);
        if (!(heap->flags[node] & NODE_NAMESPACE))
            visit_children(state, node);
        if (node + 1 == heap->node_end)
            record_all_waiting(state); // Which may add nodes.
    }
}

// Following a list costs a cache miss per object, so each is followed from both ends at once. Its
// nodes alternate: the first object, the last, the second, the last but one, and so on.
static void borrow_list(scan *state, gc_header *head) {
    gc_header *front = header_after(head);
    gc_header *back = header_before(head);
    while (front != head && may_continue(state, state->heap->node_end) && make_room(state, 2)) {
        // A guess: objects are listed much as they were allocated.
        __builtin_prefetch((char *)front + LIST_PREFETCH_BYTES, 1);
        __builtin_prefetch((char *)back - LIST_PREFETCH_BYTES, 1);
        gc_header *next = header_after(front);
        gc_header *previous = header_before(back);
        add_node(state, (PyObject *)(front + 1), &front->previous);
        if (front == back)
            break;
        add_node(state, (PyObject *)(back + 1), &back->previous);
        if (next == back)
            break;
        front = next;
        back = previous;
    }
}

static void borrow_headers(scan *state) {
    for (int i = 0; i < GC_LISTS; i++) {
        node_id start = state->heap->node_end;
        borrow_list(state, &state->generations[i]->list);
        state->list_end[i] = state->heap->node_end;
        for (node_id node = start; i == GC_FROZEN_LIST && node < state->list_end[i]; node++)
            state->heap->flags[node] |= NODE_FROZEN;
    }
}

static void return_header(graph *heap, node_id node, const gc_header *previous) {
    gc_header *header = header_of(heap->objects[node]);
    heap->first[node] = edge_in(header->previous);
    header->previous = (uintptr_t)previous | (header->previous & GC_FLAG_BITS);
}

static void return_list(graph *heap, const gc_header *head, node_id start, node_id end) {
    const gc_header *front = head;
    for (node_id node = start; node < end; node += 2) {
        for (node_id ahead = node + RING_SLOTS; ahead < node + RING_SLOTS + 2 && ahead < end;
             ahead++)
            __builtin_prefetch(header_of(heap->objects[ahead]), 1);
        return_header(heap, node, front);
        front = header_of(heap->objects[node]);
        if (node + 3 < end) {
            return_header(heap, node + 1, header_of(heap->objects[node + 3]));
        } else if (node + 1 < end) {
            // The innermost from the back. If the walk was cut short, others lie before it.
            const gc_header *previous = front;
            while (header_after(previous) != header_of(heap->objects[node + 1]))
                previous = header_after(previous);
            return_header(heap, node + 1, previous);
        }
    }
}

static void return_headers(scan *state) {
    graph *heap = state->heap;
    node_id node = 1;
    for (int i = 0; i < GC_LISTS; node = state->list_end[i++])
        return_list(heap, &state->generations[i]->list, node, state->list_end[i]);
    for (; node < heap->node_end; node++)
        if (has_gc_header(heap->objects[node]))
            return_header(heap, node, NULL);

    const outsider *table = state->outsiders.start;
    for (size_t i = 0; i < state->outsider_slots; i++)
        if (table[i].object)
            heap->first[node_in(table[i].word)] = edge_in(table[i].word);
    region_free(&state->outsiders, &heap->account);
}

bool scan_heap(graph *heap, const scan_request *request) {
    scan state = {.heap = heap, .request = request, .deadline = now() + request->seconds};
    if (!interpreter_generations(state.generations))
        return false;
    borrow_headers(&state);
    if (!state.failure) {
        visit_modules(&state);
        add_variables(&state);
    }
    visit_the_rest(&state);
    return_headers(&state);
    if (state.failure)
        PyErr_SetNone(state.failure);
    return !state.failure;
}
