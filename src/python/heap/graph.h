// A snapshot of who refers to whom, cut down to what can keep watched objects alive.
//
// A graph goes through two stages:
//  1. scan_heap lists each node's referrers, and graph_retain keeps the watched objects and their
//     ancestors alive, so that reading them is safe even if other threads have to be let run.
//  2. graph_link adds the references that the collector cannot see, and turns the lists round, in
//     place: from then on each node lists its children, and only those that lead to a block.
#pragma once

#include "heap/interpreter.h"
#include "heap/region.h"

// Nodes and edges are numbered from 1, so that zeroed memory means "none".
typedef uint32_t node_id;
typedef uint32_t edge_id;

enum { GRAPH_ID_BITS = 30, GRAPH_MOST_IDS = (1 << GRAPH_ID_BITS) - 1 };

enum {
    NODE_WATCHED = 1 << 0,   // Of a type that the caller wants to read.
    NODE_NAMESPACE = 1 << 1, // The globals of an imported module.
    NODE_ANCHORED = 1 << 2,  // Known to be alive, so most references to it were not recorded.
    NODE_REFERRED = 1 << 3,  // Some object of the heap refers to it.
    NODE_FROZEN = 1 << 4,    // Set aside by gc.freeze().
    NODE_OPAQUE = 1 << 5,    // The collector cannot see its references.
    NODE_RETAINED = 1 << 6,  // An ancestor of a watched object, or one itself.
    NODE_OWNED = 1 << 7,     // The graph has a reference to the object.
    NODE_USEFUL = 1 << 8,    // Leads to a block.
    NODE_BLOCK = 1 << 9,     // Stands for an allocation.
    NODE_LIVE = 1 << 10,     // Reachable from a root.
    NODE_PINNED = 1 << 11,   // Not live, yet the collector would spare it.
    NODE_SUSPECT = 1 << 12,  // It may own native memory. Retained as a watched object is.
    NODE_GREENLET = 1 << 13,
    NODE_DETOUR = 1 << 14, // A tree goes through it only to what its tier has no other way to.
};

typedef struct {
    node_id node : 31; // The referrer in stage 1, the child in stage 2.
    node_id cut : 1;   // Walks ignore this edge.
    edge_id next;
} edge;

typedef struct {
    PyObject **objects; // Valid only for retained nodes. NULL for those that graph_link added.
    edge_id *first;
    uint32_t *unexplained; // For a retained node, the references that no object accounts for.
    uint16_t *flags;
    edge *edges;
    node_id *queue;   // Scratch space for one walk.
    node_id *reached; // By which node a walk arrived. All zero between walks.

    node_id node_end, node_capacity;
    edge_id edge_end, edge_capacity;
    node_id scanned_node_end; // Later nodes and edges were added by graph_link.
    edge_id scanned_edge_end;
    bool linked;

    budget account;
    struct {
        region objects, first, unexplained, flags, edges, queue, reached;
    } storage;
} graph;

typedef struct {
    node_id *items;
    size_t count;
} node_list;

#define FOR_EACH_EDGE(at, heap, from) \
    for (edge_id at = (heap)->first[from]; at; (at) = (heap)->edges[at].next)

void graph_init(graph *heap, size_t memory_limit);

// Drops the graph's references and memory. May be repeated.
void graph_release(graph *heap);

// Each returns false when the memory budget is spent.
bool graph_fit_nodes(graph *heap, size_t node_end);
bool graph_fit_edges(graph *heap, size_t edge_end);

// Must follow scan_heap before any Python code runs.
void graph_retain(graph *heap);

// Grows to `node_end` nodes and adds an edge for each pair in `pairs`, source first.
bool graph_link(graph *heap, node_id node_end, node_list pairs, node_list blocks);
