#include "runs/devices.h"

#include "base/clock.h"
#include "base/environment.h"
#include "journal/writer.h"
#include "runs/peaks.h"
#include "runs/runs.h"
#include "runs/snapshot.h"
#include "support/command.h"
#include "support/per_process.h"

// A sweep on a full GPU fails in every run. Each failure is recorded, but after these first ones
// only the 4th, 8th, 16th and so on are searched and printed.
enum { ALWAYS_REPORTED = 2 };

static PER_PROCESS _Atomic uint64_t used_devices;
static atomic_bool agent_reports;
static atomic_bool has_expanded;
static PER_PROCESS atomic_bool unexplained_failure;

// Under the boundary lock.
static PER_PROCESS int64_t total_bytes[MOST_DEVICES];
static PER_PROCESS unsigned failed_runs;
static PER_PROCESS bool failed_outside_runs;
static PER_PROCESS int full_device;

bool devices_is_new(int device) {
    _Static_assert(MOST_DEVICES <= 64, "one bit each");
    uint64_t bit = UINT64_C(1) << device;
    return !(used_devices & bit) && !(atomic_fetch_or(&used_devices, bit) & bit);
}

void devices_record_space(int device, device_space space, const char *uuid) {
    state_lock();
    total_bytes[device] = space.total;
    if (snapshot_take()) {
        journal_put(RECORD(device, .device = device, .total = space.total, .free = space.free,
                           .uuid = uuid));
        journal_commit();
    }
    state_unlock();
}

int64_t devices_total(int device) {
    return total_bytes[device];
}

int64_t devices_handed_out(allocator_id owner, int device) {
    site_kind kind = array_kind(owner, device);
    state_lock();
    snapshot_take();
    int64_t bytes =
        device < MOST_DEVICES ? totals.handed_out[owner][gauge_index(kind.memory, kind.device)] : 0;
    state_unlock();
    return bytes;
}

// Only a run's first failure is described: a search for a batch size may fail without end.
static bool put_failure(int device, uint64_t requested, site *place, uint32_t number,
                        device_space space) {
    run *owner = state_run(number);
    bool *failed_before = owner ? &owner->out_of_memory : &failed_outside_runs;
    if (*failed_before)
        return false;
    *failed_before = true;
    full_device = device;
    runs_mark_carry(number, true);
    if (place)
        snapshot_describe_site(place);
    journal_put(RECORD(out_of_memory, .device = device, .total = space.total, .free = space.free,
                       .time_us = clock_microseconds(), .run = number,
                       .requested = (int64_t)requested, .site = place ? place->id : 0,
                       .expandable = has_expanded,
                       .alloc_conf = environment_get("PYTORCH_ALLOC_CONF"),
                       .cuda_alloc_conf = environment_get("PYTORCH_CUDA_ALLOC_CONF")));
    peaks_at_failure(device, place ? place->id : 0, number);
    journal_commit();
    failed_runs++;
    return failed_runs <= ALWAYS_REPORTED || (failed_runs & (failed_runs - 1)) == 0;
}

void devices_record_out_of_memory(int device, uint64_t requested, const site *place,
                                  uint32_t number, device_space space) {
    state_lock();
    bool report = snapshot_take() &&
                  put_failure(device, requested, place ? site_at(place->id) : NULL, number, space);
    state_unlock();
    if (!report)
        return;
    unexplained_failure = true;
    if (!(agent_reports && place &&
          (place->kind.role == ROLE_TENSOR || allocator_has(place->kind.allocator, TELLS_AGENT))))
        command_run(SERVICE_OUT_OF_MEMORY);
}

void devices_note_expandable_segment(void) {
    has_expanded = true;
}

int devices_last_full(void) {
    return full_device;
}

void devices_defer_to_agent(void) {
    agent_reports = true;
}

bool devices_take_unexplained_failure(void) {
    return atomic_exchange(&unexplained_failure, false);
}
