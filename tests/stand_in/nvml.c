// A stand-in for the driver's libnvidia-ml.so.1, with one GPU of 1 GiB. It lists the "PID BYTES"
// lines of the file that STAND_IN_NVML names. Without that variable, it finds no driver.
// With STAND_IN_NVML_WIDE, its entries have the extra field of drivers 535.43 to 535.86.
//
// In a process that has loaded the stand-in driver, it has that one's GPUs by their UUIDs, and
// lists the process too. With STAND_IN_NVML_HOST_PIDS that is under another pid, as in a container.
// With STAND_IN_NVML_HIDDEN it lists no process, though the device's figure has them all. With
// STAND_IN_NVML_MIG the GPUs are MIG instances, and with STAND_IN_NVML_ABSENT it does not start.
// With STAND_IN_NVML_SLOW it makes the file of that name as it starts, and then takes a while.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_FOUND = 6, DRIVER_NOT_LOADED = 9, MOST_PROCESSES = 16 };

typedef struct {
    unsigned pid;
    unsigned long long bytes;
    unsigned instances[2];
} process_info;

typedef struct {
    unsigned version;
    unsigned long long total, reserved, free, used;
} memory_info;

static size_t (*own_figure)(int device);
static int drivers_gpus[] = {0, 1};

static int find_driver(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    own_figure = driver ? (__typeof__(own_figure))dlsym(driver, "stand_in_figure") : NULL;
    return own_figure != NULL;
}

int nvmlInit_v2(void) {
    const char *sign = getenv("STAND_IN_NVML_SLOW");
    if (sign && close(creat(sign, 0600)) == 0)
        usleep(300000);
    bool has_gpu = find_driver() || getenv("STAND_IN_NVML");
    return has_gpu && !getenv("STAND_IN_NVML_ABSENT") ? SUCCESS : DRIVER_NOT_LOADED;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) {
    if (strncmp(uuid, getenv("STAND_IN_NVML_MIG") ? "MIG-" : "GPU-", 4) != 0)
        return NOT_FOUND;
    *device = &drivers_gpus[uuid[4] == 'b'];
    return SUCCESS;
}

// clang-format off
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int result) { return result ? "Driver Not Loaded" : "Success"; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = device; return (int)index; }
// clang-format on

static process_info *entry_at(process_info *list, size_t index) {
    return (void *)((char *)list + index * (getenv("STAND_IN_NVML_WIDE") ? 32 : sizeof *list));
}

static void list_processes(void *device, unsigned *count, process_info *list) {
    const char *path = getenv("STAND_IN_NVML");
    FILE *file = path ? fopen(path, "re") : NULL;
    unsigned room = *count;
    char line[64];
    for (*count = 0; file && *count < room && fgets(line, sizeof line, file); ++*count) {
        char *rest = NULL;
        process_info *entry = entry_at(list, *count);
        *entry = (process_info){(unsigned)strtoul(line, &rest, 10), .instances = {~0U, ~0U}};
        entry->bytes = strtoull(rest, NULL, 10);
    }
    if (file)
        fclose(file);
    if (own_figure && *count < room && (device == drivers_gpus || device == drivers_gpus + 1))
        *entry_at(list, (*count)++) =
            (process_info){(unsigned)getpid() + (getenv("STAND_IN_NVML_HOST_PIDS") ? 70000 : 0),
                           own_figure(*(int *)device),
                           {~0U, ~0U}};
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, process_info *list) {
    if (getenv("STAND_IN_NVML_HIDDEN"))
        *count = 0;
    else
        list_processes(device, count, list);
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(void *device, memory_info *memory) {
    process_info list[2 * MOST_PROCESSES];
    unsigned count = MOST_PROCESSES;
    list_processes(device, &count, list);
    *memory = (memory_info){.version = memory->version, .total = 1 << 30};
    while (count > 0)
        memory->used += entry_at(list, --count)->bytes;
    memory->free = memory->total - memory->used;
    return SUCCESS;
}

// Its one GPU is the stand-in driver's second, as CUDA's order need not be NVML's.
int nvmlDeviceGetUUID(void *device, char *text, unsigned capacity) {
    (void)device;
    snprintf(text, capacity, "GPU-b0b1b2b3-b4b5-b6b7-b8b9-babbbcbdbebf");
    return SUCCESS;
}
