#include "runs/runs.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "journal/roster_writer.h"
#include "journal/writer.h"
#include "ledger/ledger.h"
#include "runs/announce.h"
#include "runs/books.h"
#include "runs/host_memory.h"
#include "runs/peaks.h"
#include "runs/snapshot.h"
#include "stack/backward.h"
#include "support/blind_spots.h"
#include "support/libraries.h"
#include "support/per_process.h"
#include "support/settings.h"
#include "support/thread_local.h"

enum { CPU_PEAK = MOST_DEVICES };

// Under the boundary lock.
static PER_PROCESS struct {
    uint32_t begun;
    run *open;
    bool overlapped;
    // Since runs_take_rise: each device's, then the CPU's.
    int64_t at_start[MOST_DEVICES + 1];
    int64_t highest[MOST_DEVICES + 1];
} process;

// Whose the allocations of a thread with no open run are.
static PER_PROCESS _Atomic uint32_t default_owner;
static THREAD_LOCAL uint32_t thread_run;
static PER_PROCESS atomic_bool setting_up;

static run *if_open(uint32_t number) {
    run *found = state_begun_run(number);
    return found && found->phase == RUN_OPEN ? found : NULL;
}

static void choose_default_owner(void) {
    process.overlapped |= process.open && process.open->next;
    // Once runs have overlapped, a thread between two runs must not charge a neighbour's.
    default_owner = !process.open        ? process.begun + 1
                    : process.overlapped ? RUN_UNKNOWN
                                         : process.open->number;
}

// Shares the peaks since the last call among the runs that were open meanwhile.
static void fold_peaks(void) {
    for (int gauge = 0; gauge <= ledger_device_count(); gauge++) {
        bool is_cpu = gauge == ledger_device_count();
        int64_t peak = ledger_take_peak(is_cpu ? MEMORY_CPU : MEMORY_DEVICE, is_cpu ? 0 : gauge);
        int index = is_cpu ? CPU_PEAK : gauge;
        process.highest[index] = peak > process.highest[index] ? peak : process.highest[index];
        for (run *open = process.open; open; open = open->next) {
            int64_t *highest = &(*open->peaks)[index];
            *highest = peak > *highest ? peak : *highest;
        }
    }
}

static run *open_run(void) {
    run *fresh = state_run(process.begun + 1);
    if (!fresh || !(fresh->peaks = calloc(1, sizeof *fresh->peaks))) {
        blind_spot_no_memory();
        return NULL;
    }
    // What was allocated between two runs is the later one's, and so is the peak it made.
    if (process.open || process.begun == 0)
        fold_peaks();
    process.begun++;
    fresh->next = process.open;
    process.open = fresh;
    fresh->phase = RUN_OPEN;
    fresh->awaits_carry = true;
    thread_run = fresh->number;
    choose_default_owner();
    return fresh;
}

uint32_t runs_begin(void) {
    if (!settings_watching())
        return 0;
    libraries_load();
    state_lock();
    if (state_is_finished()) {
        state_unlock();
        return 0;
    }
    bool writable = snapshot_take();
    run *fresh = open_run();
    if (writable && fresh)
        journal_put(RECORD(begin, .run = fresh->number, .time_us = clock_microseconds(),
                           .updates = backward_updates()));
    if (writable)
        journal_commit();
    announce_and_unlock(true);
    return fresh ? fresh->number : 0;
}

static void rename_run(uint32_t number, const char *name) {
    run *subject = if_open(number);
    if (subject) {
        free(subject->name);
        subject->name = name ? strndup(name, 200) : NULL;
    }
}

void runs_label(uint32_t number, const char *tool, const char *name) {
    state_lock();
    rename_run(number, name);
    if (if_open(number) && journal_open()) {
        journal_put(RECORD(label, .run = number, .tool = tool, .name = name));
        journal_commit();
    }
    state_unlock();
}

void runs_relabel(uint32_t number, const char *name, const char *line) {
    state_lock();
    rename_run(number, name);
    if (state_begun_run(number) && journal_open()) {
        journal_put_line(line);
        journal_commit();
    }
    state_unlock();
}

void runs_mark_carry(uint32_t number, bool writable) {
    run *subject = if_open(number);
    if (!subject || !atomic_exchange(&subject->awaits_carry, false))
        return;
    subject->carried_bytes = totals.ended_bytes[state_counted_side()];
    if (writable)
        journal_put(RECORD(carry, .run = number));
}

static void close_run(run *ended, bool failed, bool soft, bool writable) {
    runs_mark_carry(ended->number, writable);
    fold_peaks();
    run **link = &process.open;
    while (*link != ended)
        link = &(*link)->next;
    *link = ended->next;
    ended->phase = RUN_ENDED;
    ended->failed = failed;
    choose_default_owner();
    snapshot_count_ended(ended);

    for (int device = 0; device < ledger_device_count(); device++)
        ended->peak_bytes += (*ended->peaks)[device];
    if (state_counted_side() == SIDE_CPU)
        ended->peak_bytes = (*ended->peaks)[CPU_PEAK];
    if (writable)
        journal_put(RECORD(end, .run = ended->number, .status = failed ? "failed" : "finished",
                           .soft = soft, .cpu_peak = (*ended->peaks)[CPU_PEAK],
                           .device_peaks = {*ended->peaks, (size_t)ledger_device_count()}));
    free(ended->peaks);
    ended->peaks = NULL;
    announce_later(ended);
}

void runs_end(uint32_t number, bool failed, bool soft) {
    backward_leave();
    books_after_run(number);
    state_lock();
    run *ended = if_open(number);
    if (ended) {
        bool writable = snapshot_take();
        close_run(ended, failed, soft, writable);
        if (writable) {
            peaks_at_run_end();
            journal_commit();
        }
        host_memory_end_run(soft);
    }
    if (ended && !soft)
        announce_and_unlock(true);
    else
        state_unlock();
}

void runs_join(uint32_t number) {
    thread_run = number;
}

uint32_t runs_open_here(bool own_only) {
    if (if_open(thread_run))
        return thread_run;
    state_lock();
    uint32_t only = !own_only && process.open && !process.open->next ? process.open->number : 0;
    state_unlock();
    return only;
}

bool runs_set_up(bool on) {
    return atomic_exchange(&setting_up, on);
}

uint32_t runs_owner(void) {
    if (RARELY(setting_up))
        return RUN_SETUP;
    return if_open(thread_run) ? thread_run : default_owner;
}

__attribute__((noinline)) static void carry_now(uint32_t number) {
    state_lock();
    bool writable = snapshot_take();
    runs_mark_carry(number, writable);
    if (writable)
        journal_commit();
    state_unlock();
}

void runs_count_allocation(uint32_t number, const site_kind *kind, uint64_t size) {
    run *owner = state_begun_run(number);
    if (!owner || USUALLY(!owner->awaits_carry) || role_is(kind->role, POOL_BACKING | MAYBE_IDLE))
        return;
    // A model is often built on the CPU before the collection that makes room for it on the GPU.
    if (kind->memory == MEMORY_CPU && state_counted_side() == SIDE_GPU)
        return;
    if (atomic_fetch_add(&owner->allocated, (int64_t)size) + (int64_t)size > settings.tolerance)
        carry_now(number);
}

int64_t runs_carried_bytes(uint32_t number) {
    state_lock();
    const run *subject = state_begun_run(number);
    int64_t bytes = !subject                ? 0
                    : subject->awaits_carry ? totals.ended_bytes[state_counted_side()]
                                            : subject->carried_bytes;
    state_unlock();
    return bytes;
}

static int64_t take_rise(int index, int64_t in_use) {
    int64_t rise = process.highest[index] - process.at_start[index];
    process.highest[index] = process.at_start[index] = in_use;
    return rise;
}

int64_t runs_take_rise(void) {
    state_lock();
    fold_peaks();
    int64_t most = 0;
    for (int device = 0; device < ledger_device_count(); device++) {
        int64_t rise = take_rise(device, ledger_live(MEMORY_DEVICE, device));
        most = rise > most ? rise : most;
    }
    int64_t on_cpu = take_rise(CPU_PEAK, ledger_live(MEMORY_CPU, 0));
    state_unlock();
    return most > 0 ? most : on_cpu;
}

uint32_t runs_begun(void) {
    return process.begun;
}

void runs_note(const char *line) {
    state_lock();
    if (snapshot_take()) {
        journal_put_line(line);
        journal_commit();
    }
    state_unlock();
}

// A forked helper that only made CPU tensors, such as a DataLoader worker, has nothing to add.
static bool has_something_to_say(void) {
    return journal_started() || ledger_has_seen_gpu() ||
           (ledger_has_seen(MEMORY_CPU) && !settings.forks);
}

void runs_finish(bool failed) {
    if (journal_started())
        books_take();
    if (!has_something_to_say())
        return;
    if (!state_lock_at_exit())
        return;
    if (!state_is_finished()) {
        state_finish();
        bool writable = snapshot_take();
        while (process.open)
            close_run(process.open, failed, true, writable);
        if (writable) {
            peaks_at_exit();
            journal_put(RECORD(exit, .time_us = clock_microseconds()));
            journal_commit();
        }
    }
    // A process's only run is the one that the watcher announces when the process has ended.
    if (process.begun == 1 && roster_writer_is_part_of_run())
        announce_forget();
    // The first process is about to make the full report, but nobody does that for the others.
    announce_and_unlock(settings.first.pid != settings.pid);
}

void runs_after_fork(void) {
    thread_run = RUN_SETUP;
    state_after_fork();
}
