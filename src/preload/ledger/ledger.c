#include "ledger/ledger.h"

#include <string.h>

#include "base/numbers.h"
#include "ledger/tally.h"
#include "ledger/tape.h"
#include "ledger/threads.h"
#include "support/blind_spots.h"

// These are statistics that order nothing, so every atomic here is relaxed.
typedef struct {
    _Alignas(64) _Atomic int64_t live;
    _Atomic int64_t tensors; // More that is live: what only one thread at a time changes.
    _Atomic int64_t peak;    // In this window.
    _Atomic int64_t
        work; // Threads may overwrite each other's count, and floor. That only blurs them.
    _Atomic int64_t floor;
    _Atomic int64_t window_end;
    _Atomic int64_t windows_ended;
    tape_cursor tape;
    _Atomic int64_t ceiling;         // Use above it ends the window early.
    _Atomic int64_t earlier_peak;    // In those that have ended since ledger_take_peak.
    _Atomic int64_t latest_new_site; // The work by then.
    _Atomic int64_t phase_start;
} gauge;

// A new site begins a phase if there has been none for this share of the work. So there are at most
// forty phases for ten times the work.
enum { QUIET_DIVISOR = 16 };

static HOT_DATA table layers[LAYER_COUNT];
static HOT_DATA gauge gauges[MOST_GAUGES];
static atomic_bool seen[MEMORY_KINDS];
static _Atomic int64_t device_count;

#define LOAD(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define STORE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

static gauge *gauge_of(memory_kind memory, int device) {
    return &gauges[gauge_index(memory, device)];
}

__attribute__((noinline)) static void raise_to(_Atomic int64_t *highest, int64_t value) {
    int64_t known = atomic_load_explicit(highest, memory_order_relaxed);
    while (known < value &&
           !atomic_compare_exchange_weak_explicit(highest, &known, value, memory_order_relaxed,
                                                  memory_order_relaxed)) {
    }
}

__attribute__((noinline)) static void note_use(memory_kind memory, int device) {
    if (!ledger_has_seen(memory))
        atomic_store_explicit(&seen[memory], true, memory_order_relaxed);
    if (memory == MEMORY_DEVICE)
        raise_to(&device_count, device + 1);
}

static inline int64_t in_use(gauge *level) {
    return LOAD(level->live) + LOAD(level->tensors);
}

// Whether it has raised the peak.
static inline bool count(uint64_t key, change delta, site_kind kind, bool serialised) {
    if (!tally_add(delta))
        blind_spot_no_memory();
    if (role_is(kind.role, POOL_BACKING))
        return false;
    gauge *level = gauge_of(kind.memory, kind.device);
    if (delta.allocations) { // Use is at its lowest just before an allocation.
        STORE(level->floor, smaller(LOAD(level->floor), in_use(level)));
        STORE(level->work, LOAD(level->work) + 1);
    }
    if (serialised)
        STORE(level->tensors, LOAD(level->tensors) + delta.bytes);
    else
        atomic_fetch_add_explicit(&level->live, delta.bytes, memory_order_relaxed);
    // CPU tensors beside a GPU have no peak in the report.
    if (delta.bytes &&
        (kind.memory == MEMORY_DEVICE || (kind.memory == MEMORY_CPU && !ledger_has_seen_gpu())))
        tape_add(gauge_index(kind.memory, kind.device), &level->tape, key, delta.bytes, delta.site,
                 serialised);
    if (delta.count < 0 || USUALLY(in_use(level) <= LOAD(level->peak)))
        return false;
    raise_to(&level->peak, in_use(level));
    tape_note_high(gauge_index(kind.memory, kind.device), in_use(level), delta.run);
    if (RARELY(in_use(level) > LOAD(level->ceiling)))
        STORE(level->window_end, 0);
    return true;
}

static inline bool add(ledger_layer layer, uint64_t key, table_value allocation, site_kind kind,
                       bool serialised) {
    change delta = {allocation.run, allocation.site, 1, (int64_t)allocation.size, 0, 0};
    int64_t windows_ended = LOAD(gauge_of(kind.memory, kind.device)->windows_ended);
    if (!allocation.window) { // Else it is only being put back.
        allocation.window = windows_ended + 1;
        delta.allocations = 1;
        delta.largest = (uint32_t)(delta.bytes / TALLY_SIZE_UNIT) + 1;
    }
    if (RARELY(!windows_ended))
        note_use(kind.memory, kind.device);
    if (table_insert(&layers[layer], key, allocation))
        return count(key, delta, kind, serialised);
    blind_spot_no_memory();
    return false;
}

static inline bool take_out(ledger_layer layer, uint64_t key, table_value *allocation) {
    return USUALLY(key && !(key >> 62)) && table_remove(&layers[layer], key, allocation);
}

static inline change freeing(table_value allocation) {
    return (change){allocation.run, allocation.site, -1, -(int64_t)allocation.size, 0, 0};
}

void ledger_add(ledger_layer layer, uint64_t key, table_value allocation) {
    add(layer, key, allocation, site_at(allocation.site)->kind, false);
}

bool ledger_remove(ledger_layer layer, uint64_t key, table_value *allocation) {
    bool known = take_out(layer, key, allocation);
    if (known)
        count(key, freeing(*allocation), site_at(allocation->site)->kind, false);
    return known;
}

bool ledger_add_tensor(uint64_t address, table_value allocation, site_kind kind) {
    return add(LAYER_TENSORS, address, allocation, kind, kind.memory == MEMORY_DEVICE);
}

void ledger_remove_tensor(uint64_t address, site_kind kind) {
    table_value allocation;
    if (USUALLY(take_out(LAYER_TENSORS, address, &allocation)))
        count(address, freeing(allocation), kind, kind.memory == MEMORY_DEVICE);
}

// The new run is charged first, so that a free which follows at once never takes it below zero.
bool ledger_move(ledger_layer layer, uint64_t key, uint32_t run) {
    table_value known;
    if (!key || key >> 62 || !table_find(&layers[layer], key, &known))
        return false;
    bool counted = tally_add((change){run, known.site, 1, (int64_t)known.size, 0, 0});
    if (!table_change_run(&layers[layer], key, known, run))
        known.run = run;
    if (!tally_add(freeing(known)) || !counted)
        blind_spot_no_memory();
    return true;
}

const table *ledger_table(ledger_layer layer) {
    return &layers[layer];
}

bool ledger_has_seen(memory_kind memory) {
    return atomic_load_explicit(&seen[memory], memory_order_relaxed);
}

int64_t ledger_live(memory_kind memory, int device) {
    return in_use(gauge_of(memory, device));
}

int64_t ledger_take_peak(memory_kind memory, int device) {
    gauge *level = gauge_of(memory, device);
    return larger(atomic_exchange_explicit(&level->peak, in_use(level), memory_order_relaxed),
                  atomic_exchange_explicit(&level->earlier_peak, 0, memory_order_relaxed));
}

bool ledger_window_is_over(memory_kind memory, int device) {
    gauge *level = gauge_of(memory, device);
    return RARELY(LOAD(level->work) > LOAD(level->window_end));
}

int64_t ledger_work(void) {
    int64_t work = 0;
    for (unsigned index = 0; index < gauge_index(MEMORY_DEVICE, ledger_device_count()); index++)
        work += LOAD(gauges[index].work);
    return work;
}

void ledger_skip_work(memory_kind memory, int device, int64_t allocations) {
    gauge *level = gauge_of(memory, device);
    STORE(level->work, LOAD(level->work) + allocations);
    STORE(level->floor, INT64_MAX);
}

void ledger_note_new_site(memory_kind memory, int device) {
    gauge *level = gauge_of(memory, device);
    int64_t work = LOAD(level->work);
    if (work - LOAD(level->latest_new_site) > work / QUIET_DIVISOR) {
        STORE(level->phase_start, work);
        STORE(level->window_end, 0);
    }
    STORE(level->latest_new_site, work);
}

ledger_window ledger_end_window(memory_kind memory, int device) {
    gauge *level = gauge_of(memory, device);
    ledger_window ended = {
        LOAD(level->work), smaller(LOAD(level->floor), in_use(level)),
        atomic_exchange_explicit(&level->peak, in_use(level), memory_order_relaxed),
        LOAD(level->phase_start)};
    raise_to(&level->earlier_peak, ended.peak);
    STORE(level->floor, INT64_MAX);
    STORE(level->windows_ended, LOAD(level->windows_ended) + 1);
    return ended;
}

void ledger_limit_window(memory_kind memory, int device, int64_t work, int64_t ceiling) {
    STORE(gauge_of(memory, device)->window_end, work);
    STORE(gauge_of(memory, device)->ceiling, ceiling);
}

int ledger_age(table_value allocation) {
    site_kind kind = site_at(allocation.site)->kind;
    return (int)LOAD(gauge_of(kind.memory, kind.device)->windows_ended) + 1 -
           (int)allocation.window;
}

int ledger_device_count(void) {
    return (int)atomic_load_explicit(&device_count, memory_order_relaxed);
}

void ledger_after_fork(void) {
    if (!threads_first()) // Nothing was ever recorded, and a shell's forks stay cheap.
        return;
    for (int layer = 0; layer < LAYER_COUNT; layer++)
        table_clear(&layers[layer]);
    memset(gauges, 0, sizeof gauges);
    memset(seen, 0, sizeof seen);
    device_count = 0;
    tape_after_fork();
    threads_after_fork();
}
