#include "heap/graph.h"

void graph_init(graph *heap, size_t memory_limit) {
    *heap = (graph){.node_end = 1, .edge_end = 1, .account.limit = memory_limit};
    heap->storage.objects.dense = heap->storage.first.dense = heap->storage.edges.dense = true;
}

void graph_release(graph *heap) {
    // Dropping a reference can run finalizers, which must find the graph already empty.
    graph old = *heap;
    graph_init(heap, 0);
    for (node_id node = 1; node < old.scanned_node_end; node++)
        if (old.flags[node] & NODE_OWNED)
            Py_DecRef(old.objects[node]);
    region *regions[] = {&old.storage.objects, &old.storage.first, &old.storage.unexplained,
                         &old.storage.flags,   &old.storage.edges, &old.storage.queue,
                         &old.storage.reached};
    for (size_t i = 0; i < sizeof regions / sizeof(region *); i++)
        region_free(regions[i], &old.account);
}

// Growth is cheap, since pages move without a copy, and slack counts against the budget.
static size_t with_slack(size_t count) {
    count += count / 16 + 4096;
    return count < GRAPH_MOST_IDS ? count : GRAPH_MOST_IDS;
}

#define FIT(heap, name, count)                                                      \
    (region_fit(&(heap)->storage.name, (count) * sizeof(__typeof__(*(heap)->name)), \
                &(heap)->account) &&                                                \
     ((heap)->name = (heap)->storage.name.start))

bool graph_fit_nodes(graph *heap, size_t node_end) {
    if (node_end <= heap->node_capacity)
        return true;
    size_t capacity = with_slack(node_end);
    if (capacity < node_end || !FIT(heap, objects, capacity) || !FIT(heap, first, capacity) ||
        !FIT(heap, unexplained, capacity) || !FIT(heap, flags, capacity) ||
        !FIT(heap, queue, capacity) || !FIT(heap, reached, capacity))
        return false;
    heap->node_capacity = (node_id)capacity;
    return true;
}

bool graph_fit_edges(graph *heap, size_t edge_end) {
    if (edge_end <= heap->edge_capacity)
        return true;
    size_t capacity = with_slack(edge_end);
    if (capacity < edge_end || !FIT(heap, edges, capacity))
        return false;
    heap->edge_capacity = (edge_id)capacity;
    return true;
}

static void enqueue(graph *heap, node_id node, uint16_t flag, size_t *count) {
    if (!(heap->flags[node] & flag)) {
        heap->flags[node] |= flag;
        heap->queue[(*count)++] = node;
    }
}

// A tuple that only C refers to may be under construction, and resizing it fails while anyone else
// has a reference.
static bool may_be_resized(const graph *heap, node_id node) {
    return Py_TYPE(heap->objects[node]) == &PyTuple_Type && !(heap->flags[node] & NODE_REFERRED);
}

void graph_retain(graph *heap) {
    heap->scanned_node_end = heap->node_end;
    heap->scanned_edge_end = heap->edge_end;
    size_t count = 0;
    for (node_id node = 1; node < heap->node_end; node++)
        if (heap->flags[node] & (NODE_WATCHED | NODE_SUSPECT))
            enqueue(heap, node, NODE_RETAINED, &count);

    for (size_t i = 0; i < count; i++) {
        node_id node = heap->queue[i];
        FOR_EACH_EDGE(at, heap, node) {
            heap->unexplained[node]++;
            enqueue(heap, heap->edges[at].node, NODE_RETAINED, &count);
        }
    }

    // In the order of the scan, which is kinder to the cache than the order of the queue.
    for (node_id node = 1; node < heap->node_end; node++) {
        if (!(heap->flags[node] & NODE_RETAINED))
            continue;
        uint32_t explained = heap->unexplained[node];
        int32_t references = reference_count(heap->objects[node]);
        if (explained)
            heap->flags[node] |= NODE_REFERRED;
        if (heap->flags[node] & NODE_ANCHORED)
            heap->unexplained[node] = 0;
        else if (references < 0)
            heap->unexplained[node] = 1;
        else
            heap->unexplained[node] = (uint32_t)references > explained ? references - explained : 0;
        if (!may_be_resized(heap, node)) {
            heap->flags[node] |= NODE_OWNED;
            Py_IncRef(heap->objects[node]);
        }
    }
}

// Flags the ancestors of the blocks. Each edge between them is left with its target in `next`, and
// with `cut` set to tell it from the rest.
static void keep_useful(graph *heap, node_list blocks) {
    size_t count = 0;
    for (size_t i = 0; i < blocks.count; i++) {
        heap->flags[blocks.items[i]] |= NODE_BLOCK;
        enqueue(heap, blocks.items[i], NODE_USEFUL, &count);
    }
    for (size_t i = 0; i < count; i++) {
        node_id node = heap->queue[i];
        for (edge_id at = heap->first[node]; at;) {
            edge *link = &heap->edges[at];
            at = link->next;
            link->next = node;
            link->cut = true;
            enqueue(heap, link->node, NODE_USEFUL, &count);
        }
        heap->first[node] = 0;
    }
}

bool graph_link(graph *heap, node_id node_end, node_list pairs, node_list blocks) {
    if (!graph_fit_nodes(heap, node_end) ||
        !graph_fit_edges(heap, heap->edge_end + pairs.count / 2))
        return false;
    heap->node_end = node_end;
    for (size_t i = 0; i + 1 < pairs.count; i += 2) {
        node_id target = pairs.items[i + 1];
        heap->edges[heap->edge_end] = (edge){.node = pairs.items[i], .next = heap->first[target]};
        heap->first[target] = heap->edge_end++;
    }
    keep_useful(heap, blocks);

    // Backwards, so that children come in the order of tp_traverse, whatever their addresses.
    for (edge_id at = heap->edge_end - 1; at; at--) {
        edge link = heap->edges[at];
        if (link.cut) {
            heap->edges[at] = (edge){.node = link.next, .next = heap->first[link.node]};
            heap->first[link.node] = at;
        }
    }
    for (node_id node = 1; node < node_end; node++)
        if (!(heap->flags[node] & NODE_USEFUL))
            heap->first[node] = 0;
    heap->linked = true;
    return true;
}
