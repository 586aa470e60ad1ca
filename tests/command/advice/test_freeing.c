// The call that frees a native leak, from its stack.
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "advice/freeing.h"

// `outer` called cudaMalloc, and `caller` is the module that called `outer`.
static void check(const char *outer, const char *caller, holder_kind holder, const char *words) {
    report_frame inside[] = {{"cudaMalloc", "", "/lib/libcudart.so", 0, true},
                             {outer, "", "/lib/library.so", 0, true},
                             {"call", "", caller, 0, true}};
    report_frame own[] = {{"cudnnCreate", "job.py", NULL, 3, false}}; // A name of the user's.
    report_finding finding = {.verdict = VERDICT_LEAK,
                              .holder = holder,
                              .advice = "",
                              .allocated_inside = {inside, 3},
                              .allocated_at = {own, 1}};
    arena kept = {0};
    const char *advice = freeing_advice(&finding, &kept);
    assert_true(*words ? strstr(advice, words) != NULL : !*advice);
    arena_free(&kept);
}

static void the_outermost_call_counts(void **state) {
    (void)state;
    check("cublasCreate_v2", "/lib/libffi.so", HOLDER_HANDLE,
          "from cublasCreate(), and the call that frees it is cublasDestroy().");
    check("cufftPlan2d", "/bin/job", HOLDER_NATIVE_PROGRAM, "cufftDestroy()");
    check("cudaMallocHost", "/bin/job", HOLDER_NATIVE_PROGRAM, "cudaFreeHost()");
    check("make_buffer", "/lib/libffi.so", HOLDER_EXTENSION, "cudaFree()");
}

static void what_has_an_owner_is_left_to_it(void **state) {
    (void)state;
    check("cublasCreate_v2", "/lib/libtorch_cuda.so", HOLDER_HANDLE, "");
    check("allocate", "/lib/cupy.so", HOLDER_OBJECT, "");
    check("rmm::mr::cuda_memory_resource::allocate", "/bin/job", HOLDER_NATIVE_PROGRAM, "");
    check("rmm::mr::pool_memory_resource::try_to_expand", "/bin/job", HOLDER_NATIVE_PROGRAM,
          "Make one pool");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_outermost_call_counts),
                                       cmocka_unit_test(what_has_an_owner_is_left_to_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
