// Works out how much memory the survivors of a process keep alive.
#pragma once

#include "journal/roster_reader.h"
#include "watch/procfs.h"

// A process that shares a member's memory: the member itself, or a fork with its mark.
typedef struct {
    identity who;
    mark inherited; // Empty for the member itself.
} sharer;
typedef ARRAY(sharer) sharer_list;

typedef struct {
    bool holds;
    bool measured; // By NVML, under the member's pid. Otherwise `bytes` is an estimate.
    int device;    // Negative if unknown.
    int64_t bytes;
} weight;

weight weigh(const member *origin, const sharer_list *sharers, int64_t tolerance);
