// The real NVML, at the path REAL, as a container sees it: it lists no process. Unless STARTS, it
// does not start at all.
#include <dlfcn.h>

static int forward(const char *name, void *first, void *second) {
    int (*real)(void *, void *) = dlsym(dlopen(REAL, RTLD_NOW), name);
    return real(first, second);
}

// clang-format off
#define FORWARD(name) int name(void *first, void *second) { return forward(#name, first, second); }
FORWARD(nvmlDeviceGetCount_v2)
FORWARD(nvmlDeviceGetHandleByUUID)
FORWARD(nvmlDeviceGetMemoryInfo_v2)
int nvmlInit_v2(void) { return STARTS ? forward(__func__, 0, 0) : 9; }
int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count) { *count = 0; return !device; }
int nvmlDeviceGetHandleByIndex_v2(void) { return 3; }
int nvmlDeviceGetUUID(void) { return 3; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(void) { return "Not Supported"; }
// clang-format on
