// Loses memory in each request, and is killed before it reaches its end.
#include <signal.h>
#include <stddef.h>

int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxSetCurrent(void *context);
int cuMemAlloc_v2(void **address, size_t size);
int cuMemFree_v2(void *address);

static int in_request(void) {
    void *scratch = NULL;
    void *lost = NULL;
    return cuMemAlloc_v2(&scratch, 4 << 20) || cuMemFree_v2(scratch) ||
           cuMemAlloc_v2(&lost, 2 << 20);
}

int main(void) {
    void *context = NULL;
    int failed = cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context);
    for (int request = 0; request < 200 && !failed; request++)
        failed = in_request();
    return failed || raise(SIGKILL);
}
