// NVML's binary interface, which is versioned by name. Its header is not in CUDA's runtime wheel.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { NVML_SUCCESS = 0 };

typedef struct {
    unsigned version;
    unsigned long long total;
    unsigned long long reserved;
    unsigned long long free;
    unsigned long long used;
} nvml_memory;

typedef struct {
    int (*start)(void);
    int (*stop)(void);
    const char *(*explain)(int result);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **device);
    int (*handle_by_uuid)(const char *uuid, void **device);
    int (*processes)(void *device, unsigned *count, void *list);
    int (*uuid)(void *device, char *text, unsigned capacity);
    int (*memory)(void *device, nvml_memory *memory); // NULL in drivers before 510.
} nvml_functions;

// On failure, dlerror says why. The library is never closed: it may leave threads behind.
bool nvml_load(nvml_functions *nvml);

// What all processes have of the device, without the driver's own reserve. Zero if unknown.
int64_t nvml_used_bytes(const nvml_functions *nvml, void *device);

// `pid` is of whoever made the context, alive or not. In a container it may be the host's. `bytes`
// is zero if NVML does not know.
typedef void nvml_visitor(pid_t pid, int64_t bytes, void *context);

// Visits each process that has memory on the device, and returns NVML's result.
int nvml_each_process(const nvml_functions *nvml, void *device, nvml_visitor *visit, void *context);
