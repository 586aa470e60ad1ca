// What libgpuleak.so offers the Python agent. The library cannot use Python's headers or link to
// it, so libgpuleak_bridge.so does, and is handed this table.
#pragma once

#include "hooks/record.h"
#include "hooks/virtual_memory.h"
#include "runs/devices.h"
#include "runs/runs.h"
#include "runs/searches.h"
#include "stack/capture.h"
#include "stack/pools.h"
#include "support/blind_spots.h"
#include "support/command.h"
#include "support/libraries.h"
#include "support/settings.h"

#define BRIDGED_FUNCTIONS(X)            \
    X(blind_spot)                       \
    X(blind_spot_warn)                  \
    X(capture_start_python)             \
    X(capture_stop_python)              \
    X(command_report)                   \
    X(devices_defer_to_agent)           \
    X(devices_take_unexplained_failure) \
    X(devices_tensor_bytes)             \
    X(ledger_remove)                    \
    X(libraries_load)                   \
    X(options_switch)                   \
    X(pools_filling)                    \
    X(record_activity)                  \
    X(record_allocation)                \
    X(record_hand_over)                 \
    X(record_out_of_memory)             \
    X(runs_begin)                       \
    X(runs_carried_bytes)               \
    X(runs_end)                         \
    X(runs_finish)                      \
    X(runs_join)                        \
    X(runs_note)                        \
    X(runs_open_here)                   \
    X(runs_relabel)                     \
    X(runs_set_up)                      \
    X(searches_due)                     \
    X(searches_list_blocks)             \
    X(searches_list_run)                \
    X(settings_home_file)               \
    X(site_passes_through)              \
    X(virtual_memory_locate)

typedef struct {
    const process_settings *settings;
#define DECLARE(name) __typeof__(name) *(name);
    BRIDGED_FUNCTIONS(DECLARE)
#undef DECLARE
} library_functions;

// The bridge's one export. Returns the PyModuleDef of a built-in `sitecustomize`.
void *gpuleak_bridge_start(const library_functions *functions);
