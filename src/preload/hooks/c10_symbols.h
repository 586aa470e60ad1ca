// The mangled names of the functions in hooks/c10.h, and the library of the cache for GPUs.
#pragma once

#define CACHE_LIBRARY "libc10_cuda"
#define ALLOC_CPU "_ZN3c109alloc_cpuEm"
#define FREE_CPU "_ZN3c108free_cpuEPv"
#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
