#include "advice/freeing.h"

#include <string.h>

#include "base/text.h"

// A function has the first row that its name begins with, which covers `_v2` and `WithFlags`.
static const struct {
    const char *makes;
    const char *frees;
} pairs[] = {
    {"cublasCreate", "cublasDestroy"},
    {"cublasLtCreate", "cublasLtDestroy"},
    {"cublasXtCreate", "cublasXtDestroy"},
    {"cudnnCreate", "cudnnDestroy"},
    {"cufftPlan", "cufftDestroy"},
    {"cufftMakePlan", "cufftDestroy"},
    {"cufftXtMakePlan", "cufftDestroy"},
    {"cufftXtMalloc", "cufftXtFree"},
    {"curandGenerate", "curandDestroyGenerator"}, // A generator's state is made at its first use.
    {"cusolverDnCreate", "cusolverDnDestroy"},
    {"cusolverMgCreate", "cusolverMgDestroy"},
    {"cusolverRfCreate", "cusolverRfDestroy"},
    {"cusolverSpCreate", "cusolverSpDestroy"},
    {"cusparseCreate", "cusparseDestroy"},
    {"cusparseLtInit", "cusparseLtDestroy"},
    {"ncclCommInit", "ncclCommDestroy"},
    {"ncclCommSplit", "ncclCommDestroy"},
    {"ncclMemAlloc", "ncclMemFree"},
    {"nvshmem_malloc", "nvshmem_free"},

    {"cudaGraphInstantiate", "cudaGraphExecDestroy"},
    {"cudaHostAlloc", "cudaFreeHost"},
    {"cudaHostRegister", "cudaHostUnregister"},
    {"cudaLibraryLoad", "cudaLibraryUnload"},
    {"cudaMalloc3DArray", "cudaFreeArray"},
    {"cudaMallocArray", "cudaFreeArray"},
    {"cudaMallocAsync", "cudaFreeAsync"},
    {"cudaMallocFromPoolAsync", "cudaFreeAsync"},
    {"cudaMallocHost", "cudaFreeHost"},
    {"cudaMallocMipmappedArray", "cudaFreeMipmappedArray"},
    {"cudaMalloc", "cudaFree"},
    {"cudaMemPoolCreate", "cudaMemPoolDestroy"},
    {"cudaStreamCreate", "cudaStreamDestroy"},
};

static const char *freeing_call(const report_frame *frame) {
    for (size_t i = 0; frame->module && i < sizeof pairs / sizeof *pairs; i++)
        if (TEXT_STARTS(frame->function, pairs[i].makes))
            return pairs[i].frees;
    return NULL;
}

// The outermost such call is the one that the program made: cublasCreate calls cudaMalloc.
static const report_frame *making_call(frame_list frames, const report_frame *found) {
    ARRAY_EACH (frame, frames) {
        // PyTorch and RMM free what they make themselves, and nobody else may.
        if (frame > frames.items && found == frame - 1 && frame->module &&
            (TEXT_HAS(frame->module, "/libtorch", "/libc10", "/librmm", "/rmm/") ||
             TEXT_HAS(frame->function, "rmm::")))
            found = NULL;
        found = freeing_call(frame) ? frame : found;
    }
    return found;
}

static bool is_for_rmm_pool(frame_list frames) {
    ARRAY_EACH (frame, frames)
        if (frame->module && TEXT_HAS(frame->function, "rmm::") &&
            TEXT_HAS(frame->function, "from_upstream", "try_to_expand", "global_arena::global"))
            return true;
    return false;
}

static const char FOR_RMM_POOL[] =
    "This is what RMM's pools have taken. Each keeps it all until its resource, and every buffer "
    "from it, are gone. Make one pool, before the loop, and use it throughout.";

const char *freeing_advice(const report_finding *finding, arena *kept) {
    if (finding->verdict != VERDICT_KEPT &&
        (is_for_rmm_pool(finding->allocated_inside) || is_for_rmm_pool(finding->allocated_at)))
        return finding->holder == HOLDER_OBJECT
                   ? arena_format(kept, "%s\n%s", FOR_RMM_POOL, finding->advice)
                   : FOR_RMM_POOL;
    const report_frame *call =
        making_call(finding->allocated_at, making_call(finding->allocated_inside, NULL));
    // An object that owns its memory for certain, as CuPy's arrays do, frees it itself.
    bool has_owner = finding->holder == HOLDER_OBJECT && !finding->inferred_from;
    if (!call || has_owner || finding->holder == HOLDER_KERNELS || finding->verdict != VERDICT_LEAK)
        return finding->advice;
    const char *made_by = call->function;
    const char *version = strstr(made_by, "_v");
    int length = (int)(version ? (size_t)(version - made_by) : strcspn(made_by, "(<@"));
    return arena_format(kept, "%s\nIt comes from %.*s(), and the call that frees it is %s().",
                        finding->advice, length, made_by, freeing_call(call));
}
