#include "heap/walk.h"

// Set in `reached`, above any node's number.
#define ON_PATH (UINT32_C(1) << 31)

// The queue holds `end` nodes, of which the first `done` have been followed. Of those that have a
// flag in `put_off`, only the ones among the first `all_done` have.
typedef struct {
    graph *heap;
    uint16_t put_off;
    size_t all_done, done, end;
} walk;

static inline void arrive(walk *state, node_id node, node_id from) {
    if (!state->heap->reached[node]) {
        state->heap->reached[node] = from;
        state->heap->queue[state->end++] = node;
    }
}

static inline void follow(walk *state, node_id node) {
    const graph *heap = state->heap;
    FOR_EACH_EDGE(at, heap, node)
    if (!heap->edges[at].cut)
        arrive(state, heap->edges[at].node, node);
}

// Node zero is never reached, so as a goal it means "everything".
static void spread(walk *state, node_id goal) {
    const graph *heap = state->heap;
    const size_t *last = state->put_off ? &state->all_done : &state->done;
    while (*last < state->end && !heap->reached[goal]) {
        bool is_late = state->done == state->end;
        node_id node = heap->queue[is_late ? state->all_done++ : state->done++];
        if (is_late == (state->put_off && (heap->flags[node] & state->put_off)))
            follow(state, node);
    }
}

static walk spread_from(graph *heap, node_list starts, uint16_t put_off) {
    walk state = {.heap = heap, .put_off = put_off};
    for (size_t i = 0; i < starts.count; i++) {
        if (starts.items[i])
            arrive(&state, starts.items[i], starts.items[i]);
        else
            spread(&state, 0);
    }
    spread(&state, 0);
    return state;
}

node_list walk_reach(graph *heap, node_list starts) {
    walk state = spread_from(heap, starts, 0);
    node_list found = {heap->queue, 0};
    for (size_t i = 0; i < state.end; i++) {
        node_id node = heap->queue[i];
        heap->reached[node] = 0;
        if (heap->flags[node] & NODE_BLOCK)
            found.items[found.count++] = node;
    }
    return found;
}

// A node stands in the queue after the one that reached it. So here and in walk_tree, one backward
// pass meets a path's nodes in turn, and can gather them at the end of the queue.
node_list walk_cycle(graph *heap, node_id node) {
    walk state = {.heap = heap};
    follow(&state, node);
    spread(&state, node);
    size_t start = state.end;
    node_id wanted = node;
    for (size_t i = state.end; i--;) {
        node_id met = heap->queue[i];
        if (met == wanted) {
            wanted = heap->reached[met];
            heap->queue[--start] = met;
        }
        heap->reached[met] = 0;
    }
    return (node_list){heap->queue + start, state.end - start};
}

node_list walk_tree(graph *heap, node_list starts) {
    walk state = spread_from(heap, starts, NODE_DETOUR);
    size_t start = state.end;
    for (size_t i = state.end; i--;) {
        node_id node = heap->queue[i];
        if ((heap->flags[node] & NODE_BLOCK) || (heap->reached[node] & ON_PATH)) {
            heap->reached[heap->reached[node] & ~ON_PATH] |= ON_PATH;
            heap->queue[--start] = node;
        } else {
            heap->reached[node] = 0;
        }
    }
    return (node_list){heap->queue + start, state.end - start};
}

node_id walk_take_parent(graph *heap, node_id node) {
    node_id parent = heap->reached[node] & ~ON_PATH;
    heap->reached[node] = 0;
    return parent;
}

void walk_mark_live(graph *heap, node_list roots) {
    for (node_id node = 1; node < heap->node_end; node++)
        heap->flags[node] &= ~(NODE_LIVE | NODE_PINNED);
    walk state = spread_from(heap, roots, 0);
    for (size_t i = 0; i < state.end; i++) {
        heap->flags[heap->queue[i]] |= NODE_LIVE;
        heap->reached[heap->queue[i]] = 0;
    }
}

void walk_set_cut(graph *heap, node_id parent, node_list children, bool cut) {
    for (size_t i = 0; i < children.count; i++)
        heap->reached[children.items[i]] = parent;
    FOR_EACH_EDGE(at, heap, parent)
    if (children.count == 0 || heap->reached[heap->edges[at].node])
        heap->edges[at].cut = cut;
    for (size_t i = 0; i < children.count; i++)
        heap->reached[children.items[i]] = 0;
}
