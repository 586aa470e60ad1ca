#pragma once

#include <time.h>

// Seconds on CLOCK_MONOTONIC for durations, or on CLOCK_REALTIME to compare between machines.
static inline double clock_seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
