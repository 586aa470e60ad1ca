// Handlers for the end of a context, which frees all that was allocated in it. Stream-ordered and
// virtual memory belong to no context, and live on.
#include <stdlib.h>

#include "driver/objects.h"
#include "hooks/driver.h"
#include "support/blind_spots.h"

typedef struct removed {
    ledger_layer layer;
    uint64_t key;
    table_value allocation;
    struct removed *next;
} removed;

typedef struct {
    CUcontext context;
    ledger_layer layer;
    removed *list;
} removal;

static void remove_if_in_context(uint64_t key, table_value allocation, void *state) {
    removal *work = state;
    if (site_at(allocation.site)->kind.context != work->context ||
        !ledger_remove(work->layer, key, &allocation))
        return;
    removed *entry = malloc(sizeof *entry);
    if (!entry) {
        blind_spot_no_memory();
        return;
    }
    *entry = (removed){work->layer, key, allocation, work->list};
    work->list = entry;
}

static removed *remove_all_in(CUcontext context) {
    objects_end_context(context);
    removal work = {.context = context};
    for (work.layer = LAYER_BLOCKS; context && work.layer <= LAYER_HANDLES; work.layer++)
        table_scan(ledger_table(work.layer), remove_if_in_context, &work);
    return work.list;
}

static CUresult restore_on_failure(removed *list, CUresult result) {
    while (list) {
        removed *next = list->next;
        if (result != CUDA_SUCCESS)
            ledger_add(list->layer, list->key, list->allocation);
        free(list);
        list = next;
    }
    return result;
}

CUresult on_context_destroy(__typeof__(cuCtxDestroy_v2) *real, CUcontext context) {
    removed *list = remove_all_in(context);
    return restore_on_failure(list, real(context));
}

// It takes the current context, which stops being current only if that was its last reference.
CUresult on_context_detach(__typeof__(cuCtxDetach) *real, CUcontext context) {
    bool was_current = driver_context() == context;
    CUresult result = real(context);
    if (result == CUDA_SUCCESS && was_current && driver_context() != context)
        restore_on_failure(remove_all_in(context), result);
    return result;
}

CUresult on_primary_reset(__typeof__(cuDevicePrimaryCtxReset_v2) *real, CUdevice device) {
    removed *list = remove_all_in(driver_primary_context(device));
    return restore_on_failure(list, real(device));
}

CUresult on_primary_release(__typeof__(cuDevicePrimaryCtxRelease_v2) *real, CUdevice device) {
    // The CUDA runtime drops its reference as the program exits. That is not the program freeing.
    if (driver_is_exiting())
        return real(device);
    // Only afterwards is it known whether this was the last reference.
    CUcontext context = driver_primary_context(device);
    CUresult result = real(device);
    if (result == CUDA_SUCCESS && !driver_primary_context(device))
        restore_on_failure(remove_all_in(context), result);
    return result;
}
