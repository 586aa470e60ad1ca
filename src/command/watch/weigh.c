#include "watch/weigh.h"

#include "watch/nvml.h"

// Less than any CUDA context takes, and more than an idle GPU shows.
enum { SMALLEST_CONTEXT = 32 << 20 };

static int64_t estimate(const member *origin, const sharer_list *sharers) {
    int64_t most = 0;
    ARRAY_EACH (one, *sharers) {
        int64_t bytes = origin->used_gpu ? one->inherited.gpu_bytes : one->inherited.cpu_bytes;
        if (!one->inherited.parent.pid)
            bytes = origin->used_gpu ? origin->gpu_peak : origin->cpu_peak;
        most = bytes > most ? bytes : most;
    }
    return most;
}

static bool any_has_device_open(const sharer_list *sharers) {
    ARRAY_EACH (one, *sharers)
        if (procfs_device_use(one->who.pid, true) != DEVICE_CLOSED)
            return true;
    return false;
}

// In a container NVML may give the host's pids, or none. It is then asked only whether there is
// memory that no process here answers for; and if that is a single entry, it is the one.
static void weigh_unlisted(const nvml_view *view, weight *found) {
    int64_t unexplained = 0;
    bool knows_use = false;
    ARRAY_EACH (device, view->devices) {
        unexplained += device->used;
        knows_use |= device->total > 0;
    }
    const nvml_entry *stranger = NULL;
    int strangers = 0;
    ARRAY_EACH (entry, view->entries) {
        if (procfs_device_use(entry->pid, false) != DEVICE_CLOSED) {
            unexplained -= entry->bytes;
        } else {
            stranger = entry;
            strangers++;
        }
    }
    found->holds = !knows_use || unexplained >= SMALLEST_CONTEXT;
    if (strangers == 1 && stranger->bytes >= found->bytes) {
        found->bytes = stranger->bytes;
        found->device = stranger->device;
    }
}

weight weigh(const member *origin, const sharer_list *sharers, int64_t tolerance) {
    weight found = {.device = -1, .bytes = estimate(origin, sharers)};
    found.holds = found.bytes > 0 && found.bytes >= tolerance;
    if (!origin->used_gpu)
        return found;

    // A fork keeps what its parent allocated afterwards, too.
    found.bytes = origin->gpu_peak > found.bytes ? origin->gpu_peak : found.bytes;
    bool device_open = any_has_device_open(sharers);
    nvml_view view = nvml_look();
    int64_t listed = nvml_bytes_of(&view, origin->who.pid, &found.device);
    if (listed > 0)
        found = (weight){listed >= tolerance, true, found.device, listed};
    else if (view.problem)
        found.holds |= device_open;
    else if (device_open)
        weigh_unlisted(&view, &found);
    else
        found.holds = false;
    nvml_free(&view);
    return found;
}
