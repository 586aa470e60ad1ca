// How much more host memory the process can have before the kernel kills something.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t bytes; // Negative if it is not known.
    int64_t limit; // Of the cgroup that leaves the least. Zero if the machine leaves less.
} host_room;

// `root` is what /proc and /sys are under: "" for this process.
host_room room_left(const char *root);
