#include "hooks/graphs.h"

#include <stdlib.h>

#include "driver/objects.h"
#include "hooks/objects.h"
#include "runs/checkpoints.h"
#include "stack/capture.h"
#include "support/blind_spots.h"
#include "support/per_process.h"

// What a launch leaves allocated, or with no site, frees of an earlier launch's.
typedef struct {
    CUdeviceptr address;
    uint64_t size;
    uint32_t site;
} effect;

typedef struct {
    size_t count;
    effect items[];
} effect_list;

static PER_PROCESS table captured_at; // A site for each address.
static PER_PROCESS table effects;     // An effect_list in `word`, for executable graphs with any.

bool graphs_is_capturing(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream && stream != CU_STREAM_LEGACY)
        ASK(cuStreamIsCapturing, stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// The driver has a pool for graphs, so these are like any other pool's arrays.
static uint32_t site_here(int device) {
    return capture_site_with_native(array_kind(NO_ALLOCATOR, device), 0);
}

void graphs_note_captured(CUdeviceptr address) {
    int device = driver_device();
    table_remove(&captured_at, address, NULL);
    if (device < MOST_DEVICES &&
        !table_insert(&captured_at, address, (table_value){.site = site_here(device)}))
        blind_spot_no_memory();
}

static bool read_node(CUgraphNode node, effect *found) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    ASK(cuGraphNodeGetType, node, &type);
    *found = (effect){0};
    if (type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        return ASK(cuGraphMemFreeNodeGetParams, node, &found->address) == CUDA_SUCCESS;
    CUDA_MEM_ALLOC_NODE_PARAMS request = {0};
    if (type != CU_GRAPH_NODE_TYPE_MEM_ALLOC ||
        ASK(cuGraphMemAllocNodeGetParams, node, &request) != CUDA_SUCCESS)
        return false;
    int device = location_device(request.poolProps.location);
    if (device < 0 || device >= MOST_DEVICES)
        return false;
    table_value known = {0};
    if (!table_find(&captured_at, request.dptr, &known))
        known.site = site_here(device);
    *found = (effect){request.dptr, request.bytesize, known.site};
    return known.site;
}

// An address may be allocated and freed many times in one graph. Nodes come in the order in which
// they were added, so a free cancels the latest allocation.
static void add_effect(effect_list *list, effect next) {
    for (size_t i = list->count; !next.site && i-- > 0;)
        if (list->items[i].address == next.address && list->items[i].site) {
            list->items[i] = list->items[--list->count];
            return;
        }
    list->items[list->count++] = next;
}

static void forget(CUgraphExec executable) {
    table_value known;
    if (executable && table_remove(&effects, (uintptr_t)executable, &known))
        free((void *)(uintptr_t)known.word);
}

static CUresult instantiated(CUresult result, const CUgraphExec *made, CUgraph graph) {
    size_t count = 0;
    if (objects_made(result, made, ROLE_GRAPH) != CUDA_SUCCESS)
        return result;
    forget(*made);
    ASK(cuGraphGetNodes, graph, NULL, &count);
    CUgraphNode *nodes = (CUgraphNode *)calloc(count + 1, sizeof *nodes);
    effect_list *list = calloc(1, sizeof *list + count * sizeof(effect));
    if (!nodes || !list)
        blind_spot_no_memory();
    else if (count && ASK(cuGraphGetNodes, graph, nodes, &count) == CUDA_SUCCESS)
        for (size_t i = 0; i < count; i++) {
            effect next;
            if (read_node(nodes[i], &next))
                add_effect(list, next);
        }
    free((void *)nodes);
    if (!list || !list->count ||
        !table_insert(&effects, (uintptr_t)*made, (table_value){.word = (uintptr_t)list}))
        free(list);
    return result; // NOLINT(clang-analyzer-unix.Malloc): the table has it.
}

CUresult on_instantiate(__typeof__(cuGraphInstantiate_v2) *real, CUgraphExec *made, CUgraph graph,
                        CUgraphNode *culprit, char *log, size_t log_size) {
    return instantiated(real(made, graph, culprit, log, log_size), made, graph);
}

CUresult on_instantiate_with_flags(__typeof__(cuGraphInstantiateWithFlags) *real, CUgraphExec *made,
                                   CUgraph graph, unsigned long long flags) {
    return instantiated(real(made, graph, flags), made, graph);
}

CUresult on_instantiate_with_params(__typeof__(cuGraphInstantiateWithParams) *real,
                                    CUgraphExec *made, CUgraph graph,
                                    CUDA_GRAPH_INSTANTIATE_PARAMS *params) {
    return instantiated(real(made, graph, params), made, graph);
}

CUresult on_graph_launch(__typeof__(cuGraphLaunch) *real, CUgraphExec executable, CUstream stream) {
    CUresult result = real(executable, stream);
    table_value known;
    if (result == CUDA_SUCCESS)
        checkpoints_count_replay(driver_device());
    if (result != CUDA_SUCCESS || !table_find(&effects, (uintptr_t)executable, &known))
        return result;
    const effect_list *list = (const effect_list *)(uintptr_t)known.word;
    for (const effect *next = list->items; next < list->items + list->count; next++) {
        // A graph that frees on launch has the same memory as before, which is as old as that.
        if (!next->site)
            ledger_remove(LAYER_BLOCKS, next->address, &known);
        else if (!table_find(ledger_table(LAYER_BLOCKS), next->address, &known))
            record_allocation_at(LAYER_BLOCKS, next->address, next->size, next->site);
    }
    return result;
}

// What its launches allocated lives on.
CUresult on_graph_destroy(__typeof__(cuGraphExecDestroy) *real, CUgraphExec executable) {
    objects_take(executable, &(table_value){0});
    forget(executable);
    return real(executable);
}
