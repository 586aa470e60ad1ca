#include "stack/workspace.h"

#include "support/hot_path.h"
#include "support/loaded.h"

// In at::cuda, across PyTorch's releases.
static const char *const names[] = {
    "_ZN2at4cuda24getCurrentCUDABlasHandleEv",
    "_ZN2at4cuda24getCurrentCUDABlasHandleEb",
    "_ZN2at4cuda37getCurrentCUDABlasHandleWithWorkspaceEv",
    "_ZN2at4cuda21setWorkspaceForHandleEP13cublasContextN3c104cuda10CUDAStreamE",
    "_ZN2at4cuda22getCUDABlasLtWorkspaceEv",
    "_ZN2at4cuda22getCUDABlasLtWorkspaceEm",
};

enum { FUNCTIONS = sizeof names / sizeof *names, NEAREST_FRAMES = 16, MIB = 1 << 20 };

static struct {
    _Atomic uintptr_t start;
    _Atomic size_t size;
} functions[FUNCTIONS];
static atomic_bool looked_up;

bool workspace_is_on(const native_stack *stack) {
    if (stack->depth > 0 && !looked_up) { // Threads that race here store the same values.
        for (int i = 0; i < FUNCTIONS; i++) {
            loaded_function found = loaded_find_function(names[i]);
            functions[i].start = (uintptr_t)found.address;
            functions[i].size = found.size;
        }
        looked_up = true;
    }
    for (int depth = 0; depth < stack->depth; depth++)
        for (int i = 0; i < FUNCTIONS; i++)
            if ((uintptr_t)stack->addresses[depth] - functions[i].start < functions[i].size)
                return true;
    return false;
}

// The allocator hands out a whole block rather than split off a mebibyte or less.
static bool could_serve(uint64_t size, uint64_t request) {
    return size >= request && size - request <= MIB;
}

bool workspace_could_be(uint64_t size) {
    const uint64_t from_hopper = UINT64_C(32) * MIB;
    const uint64_t before_hopper = UINT64_C(8) * MIB + MIB / 8;
    if (USUALLY(size < MIB)) // Most are, and those are the ones whose time is the CPU's.
        return false;
    return size == MIB || could_serve(size, from_hopper) || could_serve(size, before_hopper);
}

__attribute__((noinline)) bool workspace_is_asking(void) {
    native_stack stack;
    native_capture(&stack, NEAREST_FRAMES);
    return workspace_is_on(&stack);
}
