// Calls CUDA in the order in which ggml, XGBoost and Warp do, as read from their sources. Each
// function takes whether to leave out the free.
#include <cuda.h>
#include <stdbool.h>

static const size_t PAGE = 2 << 20;

static CUmemGenericAllocationHandle create(void) {
    CUmemGenericAllocationHandle handle = 0;
    cuMemCreate(&handle, PAGE, &(CUmemAllocationProp){.location.type = CU_MEM_LOCATION_TYPE_DEVICE},
                0);
    return handle;
}

// The pool maps what it lacks after what it has, releases each handle at once, and is unmapped
// whole.
void ggml(bool leaks) {
    static CUdeviceptr range = 1ULL << 40;
    range += 1 << 30;
    for (size_t mapped = 0; mapped < 2 * PAGE; mapped += PAGE) {
        CUmemGenericAllocationHandle handle = create();
        cuMemMap(range + mapped, PAGE, 0, handle, 0);
        cuMemRelease(handle);
    }
    if (!leaks)
        cuMemUnmap(range, 2 * PAGE);
}

// A vector that cannot grow in place unmaps all its handles in one call, and maps them elsewhere.
// At its end it unmaps them before it releases them.
void xgboost(bool leaks) {
    static CUdeviceptr range = 1ULL << 41;
    CUmemGenericAllocationHandle handles[2];
    for (int count = 0; count < 2; count++) {
        if (count)
            cuMemUnmap(range, PAGE);
        range += 1 << 30;
        handles[count] = create();
        for (int at = 0; at <= count; at++)
            cuMemMap(range + (size_t)at * PAGE, PAGE, 0, handles[at], 0);
    }
    if (!leaks)
        cuMemUnmap(range, 2 * PAGE);
    cuMemRelease(handles[0]);
    cuMemRelease(handles[1]);
}

// An array made in a capture outlives its graph, which frees on each launch, and then has a plain
// free.
void warp(bool leaks) {
    static CUstream stream;
    CUdeviceptr array = 0;
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    if (!stream)
        cuStreamCreate(&stream, 0);
    cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    cuMemAllocAsync(&array, 4 << 20, stream);
    cuStreamEndCapture(stream, &graph);
    cuGraphInstantiateWithFlags(&executable, graph,
                                CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH);
    for (int launch = 0; launch < 3; launch++)
        cuGraphLaunch(executable, stream);
    cuGraphExecDestroy(executable);
    if (!leaks)
        cuMemFree(array);
}
