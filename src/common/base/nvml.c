#include "base/nvml.h"

#include <dlfcn.h>
#include <stdlib.h>

enum { INSUFFICIENT_SIZE = 7, NO_MEMORY = 20 };

typedef struct {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance;
    unsigned compute_instance;
} process_info;

bool nvml_load(nvml_functions *nvml) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
#define FIND(member, name) (nvml->member = (__typeof__(nvml->member))dlsym(library, name))
    if (!library)
        return false;
    FIND(memory, "nvmlDeviceGetMemoryInfo_v2");
    return FIND(start, "nvmlInit_v2") && FIND(stop, "nvmlShutdown") &&
           FIND(explain, "nvmlErrorString") && FIND(count, "nvmlDeviceGetCount_v2") &&
           FIND(handle, "nvmlDeviceGetHandleByIndex_v2") && FIND(uuid, "nvmlDeviceGetUUID") &&
           FIND(handle_by_uuid, "nvmlDeviceGetHandleByUUID") &&
           (FIND(processes, "nvmlDeviceGetComputeRunningProcesses_v3") ||
            FIND(processes, "nvmlDeviceGetComputeRunningProcesses_v2"));
#undef FIND
}

int64_t nvml_used_bytes(const nvml_functions *nvml, void *device) {
    nvml_memory memory = {.version = sizeof memory | 2 << 24};
    bool is_known = nvml->memory && nvml->memory(device, &memory) == NVML_SUCCESS;
    return is_known && memory.used <= INT64_MAX ? (int64_t)memory.used : 0;
}

// Drivers 535.43 to 535.86 add a field to each entry, under the same function's name. The list
// starts as zeros, so their entries show by running on past where the usual ones would end.
enum { WIDE_ENTRY = sizeof(process_info) + sizeof(unsigned long long) };

static size_t entry_size(const char *list, size_t count) {
    for (size_t at = count * sizeof(process_info); at < count * WIDE_ENTRY; at++)
        if (list[at])
            return WIDE_ENTRY;
    return sizeof(process_info);
}

int nvml_each_process(const nvml_functions *nvml, void *device, nvml_visitor *visit,
                      void *context) {
    int result = INSUFFICIENT_SIZE;
    for (unsigned room = 256; result == INSUFFICIENT_SIZE && room <= 1 << 16; room *= 4) {
        char *list = calloc(room, WIDE_ENTRY);
        unsigned count = room;
        result = list ? nvml->processes(device, &count, list) : NO_MEMORY;
        count = result == NVML_SUCCESS && count <= room ? count : 0;
        size_t size = entry_size(list, count);
        for (size_t i = 0; i < count; i++) {
            const process_info *entry = (const void *)(list + i * size);
            visit((pid_t)entry->pid, entry->bytes > INT64_MAX ? 0 : (int64_t)entry->bytes, context);
        }
        free(list);
    }
    return result;
}
