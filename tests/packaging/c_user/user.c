// Leaks 4 MiB in each of four runs, and needs no header of CUDA's.
#include <dlfcn.h>
#include <gpuleak.h>
#include <stddef.h>

int main(void) {
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    if (!cuda)
        return 1;
    int (*start)(unsigned) = dlsym(cuda, "cuInit");
    int (*retain)(void **, int) = dlsym(cuda, "cuDevicePrimaryCtxRetain");
    int (*use)(void *) = dlsym(cuda, "cuCtxSetCurrent");
    int (*allocate)(void **, size_t) = dlsym(cuda, "cuMemAlloc_v2");
    void *context = NULL;
    int failed = start(0) || retain(&context, 0) || use(context);
    for (int run = 0; run < 4; run++) {
        void *address = NULL;
        gpuleak_run_begin("trial");
        failed |= allocate(&address, 4 << 20);
        gpuleak_run_end();
    }
    return failed;
}
