#include "heap/graph_type.h"

#include "base/hash.h"
#include "heap/cycles.h"
#include "heap/frames.h"
#include "heap/scan.h"
#include "heap/walk.h"

typedef struct {
    PyObject base;
    graph heap;
    word_set native_blocks; // These two are for the next scan.
    word_set native_types;
} graph_object;

static graph *graph_of(PyObject *self) {
    return &((graph_object *)self)->heap;
}

// Py_RETURN_NONE, compiled against 3.12 or later, would not count the reference on 3.10.
static PyObject *none(void) {
    return Py_BuildValue("");
}

// Appends `item` and drops it. On failure drops the list too, and returns NULL.
static PyObject *with_item(PyObject *list, PyObject *item) {
    if (list && (!item || PyList_Append(list, item) < 0)) {
        Py_DecRef(list);
        list = NULL;
    }
    Py_DecRef(item);
    return list;
}

static PyObject *list_of(node_list nodes) {
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < nodes.count; i++)
        list = with_item(list, PyLong_FromUnsignedLong(nodes.items[i]));
    return list;
}

static bool is_node(size_t node, size_t node_end) {
    if (node > 0 && node < node_end)
        return true;
    if (!PyErr_Occurred())
        PyErr_SetString(PyExc_IndexError, "no such node");
    return false;
}

// The caller frees `nodes->items` with PyMem_Free, whatever the outcome.
static bool read_nodes(PyObject *list, size_t node_end, bool tiers, node_list *nodes) {
    Py_ssize_t count = PyList_Size(list);
    if (count < 0)
        return false;
    *nodes = (node_list){PyMem_Malloc((count + 1) * sizeof(node_id)), count};
    if (!nodes->items)
        return PyErr_NoMemory() != NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        size_t node = PyLong_AsSize_t(PyList_GetItem(list, i));
        if (!(tiers && node == 0) && !is_node(node, node_end))
            return false;
        nodes->items[i] = (node_id)node;
    }
    return true;
}

static bool is_linked(const graph *heap, bool wanted) {
    if (heap->scanned_node_end && heap->linked == wanted)
        return true;
    PyErr_SetString(PyExc_ValueError, "the graph is at the wrong stage for this");
    return false;
}

static bool are_types(PyObject *tuple) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++) {
        if (!PyType_Check(PyTuple_GetItem(tuple, i))) {
            PyErr_SetString(PyExc_TypeError, "expected a tuple of types");
            return false;
        }
    }
    return true;
}

static void forget_native(graph_object *self) {
    PyMem_Free(self->native_blocks.items);
    PyMem_Free(self->native_types.items);
    self->native_blocks = self->native_types = (word_set){0};
}

static PyObject *suspect(PyObject *self, PyObject *arguments) {
    graph_object *own = (graph_object *)self;
    PyObject *blocks = NULL;
    PyObject *types = NULL;
    forget_native(own);
    bool ok = PyArg_ParseTuple(arguments, "OO", &blocks, &types) &&
              word_set_read(blocks, &own->native_blocks) &&
              word_set_read(types, &own->native_types);
    return ok ? none() : NULL;
}

static PyTypeObject *type_or_null(PyObject *object) {
    return PyType_Check(object) ? (PyTypeObject *)object : NULL;
}

static PyObject *suspended_frames(const graph *heap, PyTypeObject *greenlet_type) {
    PyObject *frames = PyList_New(0);
    for (node_id node = 1; frames && greenlet_type && node < heap->node_end; node++)
        if ((heap->flags[node] & NODE_GREENLET) &&
            !frames_add_greenlet(frames, greenlet_type, heap->objects[node]))
            Py_CLEAR(frames);
    return frames;
}

static PyObject *scan(PyObject *self, PyObject *arguments) {
    scan_request request = {.native_blocks = ((graph_object *)self)->native_blocks,
                            .native_types = ((graph_object *)self)->native_types};
    PyObject *array_type = NULL;
    PyObject *greenlet_type = NULL;
    Py_ssize_t memory_limit = 0;
    if (!PyArg_ParseTuple(arguments, "O!O!OOdn", &PyTuple_Type, &request.watched, &PyTuple_Type,
                          &request.families, &array_type, &greenlet_type, &request.seconds,
                          &memory_limit) ||
        !are_types(request.watched) || !are_types(request.families))
        return NULL;
    request.array_type = type_or_null(array_type);
    request.greenlet_type = type_or_null(greenlet_type);

    graph *heap = graph_of(self);
    graph_release(heap);
    graph_init(heap, memory_limit > 0 ? memory_limit : 0);
    // No thread can run between these steps, so they see one state of the program.
    int was_enabled = PyGC_Disable();
    PyObject *frames = frames_running();
    PyObject *suspended = NULL;
    request.frames = frames;
    if (frames && scan_heap(heap, &request)) {
        graph_retain(heap);
        suspended = suspended_frames(heap, request.greenlet_type);
    }
    if (!suspended)
        Py_CLEAR(frames);
    if (was_enabled)
        PyGC_Enable();
    return frames ? Py_BuildValue("INN", heap->node_end, frames, suspended) : NULL;
}

static PyObject *release(PyObject *self, PyObject *Py_UNUSED(unused)) {
    graph_release(graph_of(self));
    return none();
}

static PyObject *watched(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const graph *heap = graph_of(self);
    PyObject *nodes = PyList_New(0);
    PyObject *things = PyList_New(0);
    for (node_id node = 1; nodes && things && node < heap->scanned_node_end; node++) {
        if (!(heap->flags[node] & NODE_WATCHED) || !(heap->flags[node] & NODE_OWNED))
            continue;
        nodes = with_item(nodes, PyLong_FromUnsignedLong(node));
        things = with_item(things, Py_NewRef(heap->objects[node]));
    }
    return Py_BuildValue("NN", nodes, things);
}

static PyObject *instances(PyObject *self, PyObject *type) {
    const graph *heap = graph_of(self);
    if (!PyType_Check(type))
        return PyErr_Format(PyExc_TypeError, "expected a type");
    PyObject *list = PyList_New(0);
    for (node_id node = 1; list && node < heap->scanned_node_end; node++)
        if ((heap->flags[node] & NODE_OWNED) &&
            PyType_IsSubtype(Py_TYPE(heap->objects[node]), (PyTypeObject *)type))
            list = with_item(list, Py_NewRef(heap->objects[node]));
    return list;
}

static PyObject *suspects(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const graph *heap = graph_of(self);
    PyObject *list = PyList_New(0);
    for (node_id node = 1; list && node < heap->scanned_node_end; node++) {
        if (!(heap->flags[node] & NODE_SUSPECT) || !(heap->flags[node] & NODE_OWNED))
            continue;
        PyObject *thing = heap->objects[node];
        uint64_t held[MOST_HELD_ADDRESSES];
        size_t count = suspects_addresses(thing, suspects_holding(Py_TYPE(thing)),
                                          ((graph_object *)self)->native_blocks, held);
        PyObject *addresses = PyList_New(0);
        for (size_t i = 0; i < count; i++)
            addresses = with_item(addresses, PyLong_FromUnsignedLongLong(held[i]));
        list = with_item(list, Py_BuildValue("IN", node, addresses));
    }
    return list;
}

static PyObject *referrers(PyObject *self, PyObject *arguments) {
    const graph *heap = graph_of(self);
    unsigned node = 0;
    Py_ssize_t most = 0;
    if (!PyArg_ParseTuple(arguments, "In", &node, &most) || !is_linked(heap, false) ||
        !is_node(node, heap->node_end))
        return NULL;
    PyObject *list = PyList_New(0);
    for (edge_id at = heap->first[node]; at && most-- > 0; at = heap->edges[at].next)
        list = with_item(list, PyLong_FromUnsignedLong(heap->edges[at].node));
    return list;
}

static PyObject *object(PyObject *self, PyObject *argument) {
    const graph *heap = graph_of(self);
    size_t node = PyLong_AsSize_t(argument);
    if (!is_node(node, heap->node_end))
        return NULL;
    return heap->flags[node] & NODE_OWNED ? Py_BuildValue("O", heap->objects[node]) : none();
}

static PyObject *address_of(PyObject *self, PyObject *argument) {
    const graph *heap = graph_of(self);
    size_t node = PyLong_AsSize_t(argument);
    return is_node(node, heap->node_end) ? PyLong_FromVoidPtr(heap->objects[node]) : NULL;
}

static PyObject *is_referred(PyObject *self, PyObject *argument) {
    const graph *heap = graph_of(self);
    size_t node = PyLong_AsSize_t(argument);
    return is_node(node, heap->node_end) ? PyBool_FromLong(heap->flags[node] & NODE_REFERRED)
                                         : NULL;
}

static PyObject *find(PyObject *self, PyObject *addresses) {
    enum { FILTER_SLOTS = 1 << 16 };
    const graph *heap = graph_of(self);
    Py_ssize_t count = PyList_Size(addresses);
    PyObject *wanted = count < 0 ? NULL : PySet_New(addresses);
    if (!wanted)
        return NULL;
    // Spares nearly every node the cost of an int and a look-up.
    uint8_t filter[FILTER_SLOTS / 8] = {0};
    for (Py_ssize_t i = 0; i < count; i++) {
        uint64_t address = PyLong_AsUnsignedLongLongMask(PyList_GetItem(addresses, i));
        size_t slot = hash_word(HASH_SEED, address) % FILTER_SLOTS;
        filter[slot / 8] |= 1U << slot % 8;
    }
    PyObject *found = PyErr_Occurred() ? NULL : PyList_New(0);
    for (node_id node = 1; found && node < heap->scanned_node_end; node++) {
        if (!(heap->flags[node] & NODE_RETAINED))
            continue;
        size_t slot = hash_word(HASH_SEED, (uintptr_t)heap->objects[node]) % FILTER_SLOTS;
        if (!(filter[slot / 8] & 1U << slot % 8))
            continue;
        PyObject *address = PyLong_FromVoidPtr(heap->objects[node]);
        if (!address || PySet_Contains(wanted, address) == 1)
            found = with_item(found, Py_BuildValue("OI", address, node));
        Py_DecRef(address);
    }
    Py_DecRef(wanted);
    return found;
}

static PyObject *list_roots(PyObject *self, PyObject *Py_UNUSED(unused)) {
    const graph *heap = graph_of(self);
    PyObject *list = PyList_New(0);
    for (node_id node = 1; list && node < heap->scanned_node_end; node++) {
        uint16_t flags = heap->flags[node];
        if ((flags & NODE_RETAINED) && (heap->unexplained[node] || (flags & NODE_NAMESPACE)))
            list = with_item(list, Py_BuildValue("II", node, heap->unexplained[node]));
    }
    return list;
}

static PyObject *link_blocks(PyObject *self, PyObject *arguments) {
    graph *heap = graph_of(self);
    unsigned node_end = 0;
    PyObject *lists[3];
    if (!PyArg_ParseTuple(arguments, "IOOO", &node_end, &lists[0], &lists[1], &lists[2]) ||
        !is_linked(heap, false) || !is_node(heap->node_end, (size_t)node_end + 1))
        return NULL;
    node_list pairs = {0};
    node_list blocks = {0};
    node_list detours = {0};
    bool ok = read_nodes(lists[0], node_end, false, &pairs) &&
              read_nodes(lists[1], node_end, false, &blocks) &&
              read_nodes(lists[2], node_end, false, &detours) &&
              (graph_link(heap, node_end, pairs, blocks) || PyErr_NoMemory());
    for (size_t i = 0; ok && i < detours.count; i++)
        heap->flags[detours.items[i]] |= NODE_DETOUR;
    PyMem_Free(detours.items);
    PyMem_Free(pairs.items);
    PyMem_Free(blocks.items);
    return ok ? none() : NULL;
}

static PyObject *cut(PyObject *self, PyObject *arguments) {
    graph *heap = graph_of(self);
    unsigned parent = 0;
    PyObject *list = NULL;
    int is_cut = 0;
    node_list children = {0};
    bool ok = PyArg_ParseTuple(arguments, "IOp", &parent, &list, &is_cut) &&
              is_linked(heap, true) && is_node(parent, heap->node_end) &&
              read_nodes(list, heap->node_end, false, &children);
    if (ok)
        walk_set_cut(heap, parent, children, is_cut);
    PyMem_Free(children.items);
    return ok ? none() : NULL;
}

static PyObject *reach(PyObject *self, PyObject *list) {
    graph *heap = graph_of(self);
    node_list starts = {0};
    bool ok = is_linked(heap, true) && read_nodes(list, heap->node_end, true, &starts);
    PyObject *blocks = ok ? list_of(walk_reach(heap, starts)) : NULL;
    PyMem_Free(starts.items);
    return blocks;
}

static PyObject *cycle_through(PyObject *self, PyObject *argument) {
    graph *heap = graph_of(self);
    size_t node = PyLong_AsSize_t(argument);
    if (!is_node(node, heap->node_end) || !is_linked(heap, true))
        return NULL;
    return list_of(walk_cycle(heap, (node_id)node));
}

static PyObject *tree(PyObject *self, PyObject *list) {
    graph *heap = graph_of(self);
    node_list starts = {0};
    PyObject *result = NULL;
    if (is_linked(heap, true) && read_nodes(list, heap->node_end, true, &starts)) {
        node_list found = walk_tree(heap, starts);
        PyObject *nodes = list_of(found);
        for (size_t i = 0; i < found.count; i++)
            found.items[i] = walk_take_parent(heap, found.items[i]);
        result = nodes ? Py_BuildValue("NN", nodes, list_of(found)) : NULL;
    }
    PyMem_Free(starts.items);
    return result;
}

static PyObject *mark_live(PyObject *self, PyObject *list) {
    graph *heap = graph_of(self);
    node_list roots = {0};
    bool ok = is_linked(heap, true) && read_nodes(list, heap->node_end, true, &roots);
    if (ok)
        walk_mark_live(heap, roots);
    PyMem_Free(roots.items);
    return ok ? none() : NULL;
}

static bool add_cycle(node_list members, unsigned traits, void *context) {
    enum { MOST_MEMBERS = 4096 };
    PyObject **list = context;
    members.count = members.count < MOST_MEMBERS ? members.count : MOST_MEMBERS;
    *list = with_item(*list, Py_BuildValue("NI", list_of(members), traits));
    return *list != NULL;
}

static PyObject *cycles(PyObject *self, PyObject *Py_UNUSED(unused)) {
    PyObject *list = is_linked(graph_of(self), true) ? PyList_New(0) : NULL;
    if (list && !cycles_find(graph_of(self), add_cycle, (void *)&list)) {
        Py_DecRef(list);
        return NULL;
    }
    return list;
}

static void destroy(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    graph_release(graph_of(self));
    forget_native((graph_object *)self);
    PyObject_Free(self);
    Py_DecRef((PyObject *)type);
}

static PyMethodDef methods[] = {
    {"scan", scan, METH_VARARGS, NULL},
    {"release", release, METH_NOARGS, NULL},
    {"watched", watched, METH_NOARGS, NULL},
    {"instances", instances, METH_O, NULL},
    {"suspect", suspect, METH_VARARGS, NULL},
    {"suspects", suspects, METH_NOARGS, NULL},
    {"referrers", referrers, METH_VARARGS, NULL},
    {"object", object, METH_O, NULL},
    {"address", address_of, METH_O, NULL},
    {"is_referred", is_referred, METH_O, NULL},
    {"find", find, METH_O, NULL},
    {"roots", list_roots, METH_NOARGS, NULL},
    {"link", link_blocks, METH_VARARGS, NULL},
    {"cut", cut, METH_VARARGS, NULL},
    {"reach", reach, METH_O, NULL},
    {"cycle_through", cycle_through, METH_O, NULL},
    {"tree", tree, METH_O, NULL},
    {"mark_live", mark_live, METH_O, NULL},
    {"cycles", cycles, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_dealloc, destroy}, {0, NULL}};

PyType_Spec graph_type_spec = {
    .name = "gpuleak._heap.Graph",
    .basicsize = sizeof(graph_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = slots,
};
