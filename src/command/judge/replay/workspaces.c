#include "judge/replay/workspaces.h"

#include "base/files.h"
#include "judge/replay/stacks.h"
#include "judge/thresholds.h"

static const workspace_kind per_stream = {"cuBLAS workspace", HOLDER_STREAM_WORKSPACE};
static const workspace_kind plans = {"cuFFT plans", HOLDER_PLAN_CACHE};

static const struct {
    const char *library;
    workspace_kind kind;
} by_library[] = {
    {"libcublas", {"cuBLAS handle", HOLDER_HANDLE}},
    {"libcudnn", {"cuDNN handle", HOLDER_HANDLE}},
    {"libcusolver", {"cuSOLVER handle", HOLDER_HANDLE}},
    {"libcusparse", {"cuSPARSE handle", HOLDER_HANDLE}},
    {"libnccl", {"NCCL buffers", HOLDER_PROCESS_GROUP}},
};

static bool is_in(const stack_frame *place, const char *library) {
    return files_name_begins(place->record.module, library);
}

static bool passes_through(const process *one, const alloc_site *place, const char *library) {
    ARRAY_EACH (index, place->frames)
        if (is_in(&one->frames.items[*index], library))
            return true;
    return false;
}

bool workspace_is_librarys_object(const process *one, size_t site) {
    const alloc_site *place = &one->sites.items[site];
    if (place->role == ROLE_STREAM)
        return passes_through(one, place, "libc10_cuda");
    bool found = passes_through(one, place, "libcufft");
    for (size_t i = 0; i < sizeof by_library / sizeof *by_library; i++)
        found |= passes_through(one, place, by_library[i].library);
    return found && place->role == ROLE_MODULE;
}

static site_level most_held(const alloc_site *place) {
    site_level most = place->now;
    ARRAY_EACH (level, place->levels) {
        most.count = larger(most.count, level->count);
        most.bytes = larger(most.bytes, level->bytes);
    }
    return most;
}

// Blocks that are lost would be many of one size, and a buffer that grows would fill the peak.
bool workspace_is_cubs_cache(const process *one, size_t site) {
    const alloc_site *place = &one->sites.items[site];
    if (place->part != BOOKS_ALLOCATIONS ||
        !stacks_is_asked_by(one, site, "::CachingDeviceAllocator::DeviceAllocate"))
        return false;
    site_level most = most_held(place);
    int64_t peak = 0;
    ARRAY_EACH (point, site_gauge(one, site)->checkpoints)
        peak = larger(peak, point->peak);
    return most.count <= CACHED_PER_SIZE * (int64_t)(place->sizes.count + 1) &&
           most.bytes <= peak / MINOR_SHARE_DIVISOR;
}

int64_t workspace_cubs_cache_bytes(const process *one) {
    int64_t bytes = 0;
    for (size_t site = 0; site < one->sites.count; site++)
        if (workspace_is_cubs_cache(one, site))
            bytes += most_held(&one->sites.items[site]).bytes;
    return bytes;
}

const workspace_kind *workspace_at(const process *one, size_t site) {
    const alloc_site *place = &one->sites.items[site];
    if (role_is(place->role, SELF_EXPLAINED))
        return &per_stream;
    // A native program makes its handles itself, and wants each at its own line.
    if (!role_is(place->role, FROM_DRIVER) || !one->header.python)
        return NULL;
    if (passes_through(one, place, "libcufft") && passes_through(one, place, "libtorch_cuda"))
        return &plans;
    ARRAY_EACH (index, place->frames) {
        const stack_frame *caller = &one->frames.items[*index];
        for (size_t i = 0; i < sizeof by_library / sizeof *by_library; i++)
            if (is_in(caller, by_library[i].library))
                return &by_library[i].kind;
        if (!is_in(caller, "libcudart"))
            break;
    }
    return NULL;
}
