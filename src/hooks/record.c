#include "hooks/record.h"

#include <errno.h>

#include "runs/runs.h"
#include "stack/backward.h"
#include "stack/capture.h"
#include "support/blind_spots.h"
#include "support/settings.h"

static const site *locate(site_kind kind, uint32_t *run) {
    backward_caller caller = backward_borrow();
    *run = caller.site ? caller.run : runs_owner();
    bool from_driver = kind.role == ROLE_BLOCK || kind.role == ROLE_STREAM_BLOCK;
    return capture_site(kind, from_driver || settings.native_tensors, caller.site);
}

static bool can_watch(site_kind kind) {
    if (kind.device < 0 || kind.device >= MOST_DEVICES) {
        blind_spot(UNJUDGED, "Only the first %d GPUs of a process are watched.", MOST_DEVICES);
        return false;
    }
    return settings_watching();
}

void record_allocation(ledger_layer layer, uint64_t key, uint64_t size, site_kind kind) {
    if (!key || !can_watch(kind))
        return;
    int saved_errno = errno;
    uint32_t run = RUN_SETUP;
    const site *place = locate(kind, &run);
    if (place) {
        ledger_add(layer, key, (table_value){.size = size, .run = run, .site = place->id});
        runs_count_allocation(run, &place->kind, size);
    } else {
        blind_spot_no_memory();
    }
    errno = saved_errno;
}

void record_out_of_memory(uint64_t size, site_kind kind, device_space space) {
    if (!can_watch(kind))
        return;
    int saved_errno = errno;
    uint32_t run = RUN_SETUP;
    const site *place = locate(kind, &run);
    if (!place || place->kind.role != ROLE_RESERVE)
        devices_record_out_of_memory(kind.device, size, place, run, space);
    errno = saved_errno;
}
