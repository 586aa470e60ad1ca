// A table from address to node would cost a cache miss per reference. So, as the collector does,
// the scan borrows the `previous` word of each object's header, as it first meets the object.
//
// That is safe because, until return_headers:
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
#define WORD_OF_OUTSIDER WORD_BORROWED // What it had at first, as no header can have.
enum { NODE_SHIFT = 2, EDGE_SHIFT = NODE_SHIFT + GRAPH_ID_BITS };

enum { CLOCK_INTERVAL = 1 << 14, KIND_SLOTS = 1024, SMALL_CONTAINER = 16 };
enum { RING_SLOTS = 32, LOOK_AHEAD = 8, CACHE_LINE = 64 };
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

    region borrowed;       // By node, the word that its header had.
    size_t unlisted_count; // The queue has the nodes that are on none of the collector's lists.
    size_t visits;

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

static bool may_continue(scan *state) {
    if (++state->visits % CLOCK_INTERVAL == 1 && now() > state->deadline)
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

// From Python 3.13 a capsule has a header, but is nearly never tracked, and then cannot be
// traversed.
static inline bool is_plain_capsule(PyObject *object) {
    return Py_TYPE(object) == &PyCapsule_Type &&
           !(has_gc_header(object) && header_of(object)->next);
}

// A greenlet that has started says that it is not the collector's, and stays on its lists.
static inline bool has_header(scan *state, PyObject *object) {
    return (has_gc_header(object) && !is_plain_capsule(object)) ||
           (state->request->greenlet_type && kind_of(state, object) == KIND_GREENLET);
}

static bool make_room(scan *state) {
    graph *heap = state->heap;
    if (graph_fit_nodes(heap, heap->node_end + 1) &&
        region_fit(&state->borrowed, heap->node_capacity * sizeof(uintptr_t), &heap->account))
        return true;
    state->failure = PyExc_MemoryError;
    return false;
}

// Each returns the word, or NULL on failure.
static inline uintptr_t *add_node(scan *state, PyObject *object, uintptr_t *word) {
    graph *heap = state->heap;
    if (state->failure || (heap->node_end >= heap->node_capacity && !make_room(state)))
        return NULL;
    heap->objects[heap->node_end] = object;
    ((uintptr_t *)state->borrowed.start)[heap->node_end] = *word;
    *word = WORD_BORROWED | (uintptr_t)heap->node_end++ << NODE_SHIFT | (*word & GC_FLAG_BITS);
    return word;
}

static uintptr_t *add_unlisted(scan *state, PyObject *object, uintptr_t *word) {
    if (!add_node(state, object, word))
        return NULL;
    state->heap->queue[state->unlisted_count++] = node_in(*word);
    return word;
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
        slot->word = WORD_OF_OUTSIDER;
        if (!add_unlisted(state, object, &slot->word))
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
    if ((!is_tuple && Py_TYPE(object) != &PyDict_Type) || header->previous > GC_FLAG_BITS ||
        reference_count(object) <= 0)
        return NULL;
    // Most are small and hold only text and numbers: looking is cheaper than making a node.
    if ((is_tuple ? Py_SIZE(object) : PyDict_Size(object)) <= SMALL_CONTAINER &&
        !fields_of(Py_TYPE(object))->traverse(object, stop_if_it_matters, state))
        return NULL;
    return add_unlisted(state, object, &header->previous);
}

// A tracked object is visited only when a list comes to it. One that a collection under way has set
// aside is on none, and so leads nowhere.
static inline uintptr_t *header_word(scan *state, PyObject *object) {
    gc_header *header = header_of(object);
    if (header->previous & WORD_BORROWED)
        return &header->previous;
    return header->next ? add_node(state, object, &header->previous)
                        : untracked_word(state, object);
}

static inline void record(scan *state, PyObject *object, node_id source) {
    uintptr_t *word = NULL;
    if (has_header(state, object)) {
        word = header_word(state, object);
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
    if ((type->flags & Py_TPFLAGS_HAVE_GC) && !is_plain_capsule(object))
        type->traverse(object, visit, state);
    unsigned kind = kind_of(state, object);
    // A capsule may be watched for DLPack, and still own a block.
    if (Py_TYPE(object) == &PyCapsule_Type &&
        is_suspect(state, object, KIND_HOLDING + HOLDS_IN_STRUCT))
        state->heap->flags[node] |= NODE_SUSPECT;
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
    uintptr_t *word = object && has_gc_header(object) ? header_word(state, object) : NULL;
    if (!word || (*word & WORD_ANCHORED))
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
    for (Py_ssize_t at = 0; PyDict_Next(modules, &at, NULL, &module);) {
        if (!PyModule_Check(module) || !anchor(state, module))
            continue;
        node_id globals = anchor(state, PyModule_GetDict(module));
        if (globals)
            heap->flags[globals] |= NODE_NAMESPACE;
    }
    node_id end = heap->node_end;
    for (node_id node = 1; node < end; node++)
        if (heap->flags[node] & NODE_NAMESPACE)
            visit_children(state, node);
    record_all_waiting(state);
    // The new nodes are just what those name.
    for (node_id node = end; node < heap->node_end; node++)
        if (fields_of(Py_TYPE(heap->objects[node]))->flags & Py_TPFLAGS_TYPE_SUBCLASS)
            anchor(state, heap->objects[node]);
}

// No object need refer to a struct sequence that a running function has in a variable.
static void add_variables(scan *state) {
    PyObject *frames = state->request->frames;
    for (Py_ssize_t i = 0; i < Py_SIZE(frames); i++) {
        PyObject *variables = PyTuple_GetItem(PyList_GetItem(frames, i), 2);
        for (Py_ssize_t at = 0; at < Py_SIZE(variables); at++) {
            PyObject *value = PyLong_AsVoidPtr(PyList_GetItem(variables, at));
            if (value && is_any_tuple(value) && has_gc_header(value))
                header_word(state, value);
        }
    }
}

static inline void visit_in_turn(scan *state, node_id node) {
    if (node && !(state->heap->flags[node] & NODE_NAMESPACE))
        visit_children(state, node);
}

// Following a list costs a cache miss per object. So it keeps a few objects ahead of the visits,
// and each step waits for memory while one of those is made.
static void visit_list(scan *state, const gc_header *head, uint16_t flags) {
    node_id ahead[LOOK_AHEAD] = {0};
    size_t count = 0;
    for (gc_header *at = header_after(head); at != head && may_continue(state);
         at = header_after(at)) {
        __builtin_prefetch(header_after(at), 1);
        __builtin_prefetch((char *)at + CACHE_LINE);
        const uintptr_t *word = header_word(state, (PyObject *)(at + 1));
        if (!word)
            return;
        if (flags)
            state->heap->flags[node_in(*word)] |= flags;
        node_id *slot = &ahead[count++ % LOOK_AHEAD];
        visit_in_turn(state, *slot);
        *slot = node_in(*word);
    }
    for (size_t i = 0; i < LOOK_AHEAD; i++)
        visit_in_turn(state, ahead[(count + i) % LOOK_AHEAD]);
}

static void visit_unlisted(scan *state) {
    record_all_waiting(state);
    for (size_t i = 0; i < state->unlisted_count && may_continue(state); i++) {
        visit_in_turn(state, state->heap->queue[i]);
        if (i + 1 == state->unlisted_count)
            record_all_waiting(state); // Which may add more.
    }
}

static void return_headers(scan *state) {
    graph *heap = state->heap;
    const outsider *table = state->outsiders.start;
    for (size_t i = 0; i < state->outsider_slots; i++)
        if (table[i].object)
            heap->first[node_in(table[i].word)] = edge_in(table[i].word);

    const uintptr_t *words = state->borrowed.start;
    for (node_id node = 1; node < heap->node_end; node++) {
        if (node + RING_SLOTS < heap->node_end)
            __builtin_prefetch(header_of(heap->objects[node + RING_SLOTS]), 1);
        if (words[node] == WORD_OF_OUTSIDER)
            continue;
        gc_header *header = header_of(heap->objects[node]);
        heap->first[node] = edge_in(header->previous);
        header->previous = words[node];
    }
    region_free(&state->outsiders, &heap->account);
    region_free(&state->borrowed, &heap->account);
}

bool scan_heap(graph *heap, const scan_request *request) {
    scan state = {.heap = heap,
                  .request = request,
                  .deadline = now() + request->seconds,
                  .borrowed.dense = true};
    gc_generation *generations[GC_LISTS];
    if (!interpreter_generations(generations))
        return false;
    visit_modules(&state);
    add_variables(&state);
    for (int i = 0; i < GC_LISTS; i++)
        visit_list(&state, &generations[i]->list, i == GC_FROZEN_LIST ? NODE_FROZEN : 0);
    visit_unlisted(&state);
    return_headers(&state);
    if (state.failure)
        PyErr_SetNone(state.failure);
    return !state.failure;
}
