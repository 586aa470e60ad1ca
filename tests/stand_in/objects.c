// The stand-in's streams, modules, pools and graphs. Each takes memory that no allocation shows.
// They are for one thread, and only one stream can capture at a time.
#include <stdlib.h>

#include "stand_in.h"

enum { STREAM_BYTES = 560 << 10, MOST_NODES = 8 };

struct CUgraphNode_st {
    CUdeviceptr address;
    size_t size; // Zero if it frees.
};

struct CUgraph_st {
    size_t count;
    struct CUgraphNode_st nodes[MOST_NODES];
};

struct CUmemPoolHandle_st {
    void *cache;
    size_t size;
};

static CUstream capturing;
static CUgraph captured;

// clang-format off
CUresult cuStreamCreate(CUstream *made, unsigned flags) { (void)flags; return stand_in_take(made, STREAM_BYTES); }
CUresult cuStreamDestroy(CUstream stream) { return stand_in_give_back(stream); }
// An image is the size of its table, as text.
CUresult cuModuleLoadData(CUmodule *made, const void *image) { return stand_in_take(made, strtoul(image, NULL, 10)); }
CUresult cuModuleUnload(CUmodule module) { return stand_in_give_back(module); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return stand_in_give_back(executable); }
CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr *out) { *out = node->address; return CUDA_SUCCESS; }
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) { (void)stream; return executable ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }
// clang-format on

CUresult cuMemPoolCreate(CUmemoryPool *made, const CUmemPoolProps *properties) {
    (void)properties;
    return (*made = calloc(1, sizeof **made)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult stand_in_fill_pool(CUmemoryPool pool, size_t size) {
    stand_in_give_back(pool->cache);
    return stand_in_take((void *)&pool->cache, pool->size = size);
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    stand_in_give_back(pool->cache);
    free(pool);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute which, void *value) {
    *(cuuint64_t *)value = which == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT ? pool->size : 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    (void)mode;
    capturing = stream;
    return (captured = calloc(1, sizeof *captured)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    *status = stream == capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

bool stand_in_capture(CUstream stream, CUdeviceptr *address, size_t size) {
    if (!capturing || stream != capturing || captured->count == MOST_NODES)
        return false;
    if (size)
        stand_in_take(address, 0);
    captured->nodes[captured->count++] = (struct CUgraphNode_st){*address, size};
    return true;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    *graph = captured;
    capturing = NULL;
    return stream ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *made, CUgraph graph, unsigned long long flags) {
    (void)graph, (void)flags;
    return stand_in_take(made, 0);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    *count = graph->count;
    for (size_t i = 0; nodes && i < graph->count; i++)
        nodes[i] = &graph->nodes[i];
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
    *type = node->size ? CU_GRAPH_NODE_TYPE_MEM_ALLOC : CU_GRAPH_NODE_TYPE_MEM_FREE;
    return CUDA_SUCCESS;
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS *out) {
    *out = (CUDA_MEM_ALLOC_NODE_PARAMS){.bytesize = node->size, .dptr = node->address};
    out->poolProps.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    return CUDA_SUCCESS;
}
