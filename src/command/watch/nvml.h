// Asks NVML, which is loaded only for the question, whose memory is on each GPU.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "util/memory.h"

typedef struct {
    int device; // As nvidia-smi numbers them.
    pid_t pid;  // See nvml_visitor.
    int64_t bytes;
} nvml_entry;

typedef struct {
    int64_t total;
    int64_t used;
} nvml_device;

typedef struct {
    char *problem; // Why some or all of the answer is missing, or NULL.
    ARRAY(nvml_device) devices;
    ARRAY(nvml_entry) entries;
} nvml_view;

nvml_view nvml_look(void);
void nvml_free(nvml_view *view);

// The sum over all GPUs. If it is not zero, `device` is set to the one with the most.
int64_t nvml_bytes_of(const nvml_view *view, pid_t pid, int *device);

// nvidia-smi's number for the GPU, or -1 if this machine has none such. NVML is asked only once.
int nvml_number_of(const char *uuid);
