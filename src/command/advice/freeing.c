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

// The outermost such call is the one that the program made: cublasCreate calls cudaMalloc.
static void find_pair(frame_list frames, const char **made_by, const char **freed_by) {
    ARRAY_EACH (frame, frames) {
        // PyTorch frees what it makes, and its user has no handle to give to the call.
        if (frame->module && TEXT_HAS(frame->module, "/libtorch", "/libc10"))
            *freed_by = NULL;
        for (size_t i = 0; frame->module && i < sizeof pairs / sizeof *pairs; i++) {
            if (TEXT_STARTS(frame->function, pairs[i].makes)) {
                *made_by = frame->function;
                *freed_by = pairs[i].frees;
                break;
            }
        }
    }
}

const char *freeing_advice(const report_finding *finding, arena *kept) {
    const char *made_by = "";
    const char *freed_by = NULL;
    find_pair(finding->allocated_inside, &made_by, &freed_by);
    find_pair(finding->allocated_at, &made_by, &freed_by);
    // An object that owns its memory for certain, as CuPy's arrays do, frees it itself.
    bool has_owner = finding->holder == HOLDER_OBJECT && !finding->inferred_from;
    if (!freed_by || has_owner || finding->verdict != VERDICT_LEAK)
        return finding->advice;
    const char *version = strstr(made_by, "_v");
    int length = (int)(version ? (size_t)(version - made_by) : strcspn(made_by, "(<@"));
    return arena_format(kept, "%s\nIt comes from %.*s(), and the call that frees it is %s().",
                        finding->advice, length, made_by, freed_by);
}
