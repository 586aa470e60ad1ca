// Who has a GPU open, worked out from /proc and NVML alone.
#pragma once

#include "watch/nvml.h"
#include "watch/procfs.h"

typedef struct {
    identity who;
    process_status status;
    bool parent_is_dead;
    pid_t keeps; // The dead pid under which NVML lists memory that it keeps alive, or zero.
} occupant;

typedef struct {
    ARRAY(occupant) occupants;
    nvml_view view;
    size_t forbidden; // Processes whose open files we may not see.
    bool has_hidden;  // There are processes that we cannot even list.
} occupancy;

occupancy occupants_find(void);
void occupants_free(occupancy *seen);
