#include "judge/replay/devices.h"

#include "judge/replay/levels.h"
#include "judge/replay/workspaces.h"
#include "judge/thresholds.h"

// As measured on an H100, the graph with 100 kernels.
enum { STREAM_BYTES = 560 << 10, GRAPH_BYTES = 350 << 10 };

books_part devices_part_of(const process *one, size_t site) {
    const workspace_kind *workspace = workspace_at(one, site);
    memory_role role = one->sites.items[site].role;
    if (role_is(role, CUDA_OBJECT))
        return workspace_is_librarys_object(one, site) ? BOOKS_LIBRARIES : BOOKS_OBJECTS;
    if (role_is(role, PRIVATE_POOL) || (workspace && workspace->holder == HOLDER_PLAN_CACHE))
        return BOOKS_HELD;
    return workspace                    ? BOOKS_LIBRARIES
           : role_is(role, FROM_DRIVER) ? BOOKS_ALLOCATIONS
                                        : BOOKS_TENSORS;
}

static void note_objects(process *one, gauge *device, books_entry *entry) {
    ARRAY_EACH (index, device->object_sites) {
        alloc_site *site = &one->sites.items[*index];
        int64_t count = site->now.count;
        if (!entry->told.asked &&
            (!site->counts.count || site->counts.items[site->counts.count - 1].bytes != count))
            *ARENA_APPEND(one->kept, site->counts) =
                (trend_point){(int64_t)device->books.count, count};
        entry->at.clocks[ON_WORK] += count;
        if (site->role == ROLE_STREAM && site->part == BOOKS_LIBRARIES)
            entry->in_stream_pool += count * STREAM_BYTES;
        entry->pools += site->role == ROLE_POOL ? count : 0;
        entry->objects += count * (site->role == ROLE_STREAM  ? STREAM_BYTES
                                   : site->role == ROLE_GRAPH ? GRAPH_BYTES
                                                              : 0);
    }
}

static void note_books(process *one, gauge *device, const books_record *told) {
    device->uuid = *told->uuid ? told->uuid : device->uuid;
    books_entry entry = {.told = *told, .at = levels_progress(one), .live = device->live};
    entry.at.time_us = told->time_us;
    entry.at.entry = device->books.count;
    entry.at.clocks[ON_TIME] =
        device->books.count ? told->time_us - device->books.items->at.time_us : 0;
    note_objects(one, device, &entry);
    memcpy(entry.in_use, device->in_use, sizeof entry.in_use);
    // A private pool's split blocks are in both.
    entry.stranded = larger(0, device->caches.stranded - device->in_use[BOOKS_HELD]);
    if (told->asked) {
        device->asked_books = entry;
        return;
    }
    if (device->books.count == 0) {
        device->unseen_site = one->sites.count;
        *ARENA_APPEND(one->kept, one->sites) = (alloc_site){.memory = MEMORY_DEVICE,
                                                            .role = ROLE_RESERVE,
                                                            .part = BOOKS_REMAINDER,
                                                            .device = (int)told->device,
                                                            .repeats = true,
                                                            .last_holders = {NO_INDEX, NO_INDEX}};
    }
    *ARENA_APPEND(one->kept, device->books) = entry;
    one->latest_us = larger(one->latest_us, told->time_us);
}

void devices_end_run(process *one) {
    ARRAY_EACH (device, one->gauges) {
        moment *last =
            device->books.count ? &device->books.items[device->books.count - 1].at : NULL;
        if (last && !last->clocks[ON_RUNS])
            last->clocks[ON_RUNS] = (int64_t)one->ended.count;
    }
}

static int64_t idle_reserve(const gauge *device) {
    return larger(0, device->reserve - device->pooled);
}

// What is in use on the device beyond this process's blocks, when so much is in use in all.
static int64_t outside(const gauge *device, int64_t used) {
    return larger(0, used - device->live - idle_reserve(device));
}

static int64_t live_on(const process *one, const run_history *owner, const gauge *device) {
    int64_t bytes = 0;
    ARRAY_EACH (index, owner->groups) {
        const group *part = &one->groups.items[*index];
        bytes += site_gauge(one, part->site) == device ? part->bytes : 0;
    }
    return larger(0, bytes);
}

static void note_failure(process *one, const gauge *device, const out_of_memory_record *told) {
    size_t site = process_site_index(one, told->site);
    size_t number = (size_t)told->run;
    int64_t setup = live_on(one, process_run(one, RUN_SETUP), device);
    int64_t own = number == RUN_SETUP ? 0 : live_on(one, process_run(one, number), device);
    report_failure entry = {
        .is_pool_full = device->pile > 0 && told->free - told->requested >= CREEP_BYTES,
        .time_us = told->time_us,
        .device = told->device,
        .requested_bytes = told->requested,
        .capacity_bytes = told->total ? told->total : device->total,
        .this_run_bytes = own,
        .earlier_runs_bytes = larger(0, device->live - setup - own),
        .setup_bytes = setup,
        .reserve_bytes = idle_reserve(device),
        .other_bytes = told->total ? outside(device, told->total - told->free) : ABSENT,
        .expandable = told->expandable,
        .alloc_conf = told->alloc_conf,
        .cuda_alloc_conf = told->cuda_alloc_conf,
    };
    *ARENA_APPEND(one->kept, one->failures) = (memory_failure){entry, number, site, .listed = {0}};
}

void devices_note(process *one, gauge *device, const record *entry) {
    if (entry->type == record_type_books)
        note_books(one, device, &entry->books);
    if (entry->type == record_type_out_of_memory)
        note_failure(one, device, &entry->out_of_memory);
    if (entry->type == record_type_caches)
        device->caches = entry->caches;
    if (entry->type == record_type_limit)
        device->limit = entry->limit.bytes;
    if (entry->type == record_type_device) {
        device->uuid = entry->device.uuid;
        device->total = entry->device.total;
        device->outside = outside(device, entry->device.total - entry->device.free);
    }
}
