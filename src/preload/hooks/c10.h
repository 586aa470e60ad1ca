// The functions of PyTorch's through which every tensor passes.
#pragma once

#include "hooks/c10_symbols.h"
#include "hooks/record.h"

// c10::Device, which is passed in one register.
typedef struct {
    int8_t type;
    int8_t index;
} c10_device;
enum { C10_CPU = 0, C10_CUDA = 1 };

EXPORTED void *alloc_cpu(size_t size) __asm__(ALLOC_CPU);
EXPORTED void free_cpu(void *address) __asm__(FREE_CPU);
EXPORTED void report_usage(void *address, int64_t size, size_t allocated, size_t reserved,
                           c10_device device) __asm__(REPORT_USAGE);

static const site_kind cpu_tensor = {
    .memory = MEMORY_CPU, .role = ROLE_TENSOR, .allocator = ALLOCATOR_pytorch};

static inline site_kind device_tensor(c10_device device) {
    return (site_kind){MEMORY_DEVICE, ROLE_TENSOR, ALLOCATOR_pytorch, device.index, NULL};
}
