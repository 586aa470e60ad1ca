#include "runs/peaks.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "journal/writer.h"
#include "ledger/ledger.h"
#include "ledger/tape.h"
#include "runs/pending.h"
#include "runs/snapshot.h"
#include "stack/backward.h"
#include "support/hot_path.h"
#include "support/per_process.h"
#include "support/settings.h"

enum { ROWS_PER_RECORD = 1024 };

// Until the exit, a site's distance below the peak is rounded down, by at most this share of the
// peak. So it stays the same while a leak lifts the whole step.
enum { ROUNDING_DIVISOR = 64 };

// A peak is searched once it has stood for this share of the work before it, within limits.
enum { STANDING_DIVISOR = 4, SHORTEST_STANDING = 48, LONGEST_STANDING = 20000 };

// The search waits until use is within this share of the peak, unless the work has grown by so many
// times without that.
enum { NEAR_DIVISOR = 16, PATIENCE_FACTOR = 4 };

// It is searched again if it has risen by the first share, or by the second and moved. After the
// free searches, the work must have grown by PATIENCE_FACTOR too.
enum { RISE_DIVISOR = 4, MOVED_RISE_DIVISOR = 64, FREE_SEARCHES = 3 };

typedef int64_t journal_row[PEAK_COLUMNS];

// What the journal has of one total.
typedef struct {
    int64_t bytes;
    journal_row *rows; // By the site's ID.
    size_t capacity;
    int64_t used_by_pass; // Of the peak: what a backward pass freed,
    int64_t unused;       // and what layers had saved for none.
} journaled;

// Under the boundary lock.
static PER_PROCESS struct {
    journaled of[MOST_GAUGES];
    unsigned searches;
    int64_t planned_bytes;
    int64_t searched_bytes;
    int64_t searched_events;
    uint32_t searched_site;
    int full_device;
    uint32_t failed_site;
} state;

HOT_DATA _Atomic uint32_t peaks_awaited_site;
static PER_PROCESS _Atomic int64_t awaited_level; // Zero if that site is a parent process's.
static PER_PROCESS _Atomic uint32_t arrived_site;
static PER_PROCESS _Atomic int64_t passes_at_arrival;

static bool is_large(int64_t bytes) {
    return bytes / PEAK_TOLERANCES >= settings.tolerance;
}

static int64_t *journaled_row(journaled *known, size_t id) {
    if (id >= known->capacity) {
        size_t capacity = 2 * id + 64;
        journal_row *grown = realloc(known->rows, capacity * sizeof *grown);
        if (!grown)
            return NULL;
        memset(grown + known->capacity, 0, (capacity - known->capacity) * sizeof *grown);
        known->rows = grown;
        known->capacity = capacity;
    }
    return known->rows[id];
}

// Whether it differs from what the journal has, which is `before`. That is NULL for a failure.
static bool make_row(journal_row row, const peak_row *sums, const tape_view *view, int64_t *before,
                     bool is_last) {
    bool has_high = before && is_large(view->bytes) && sums->high > view->bytes / PEAK_LOW_DIVISOR;
    int64_t unit =
        INT64_C(1) << (63 - __builtin_clzll((uint64_t)view->bytes / ROUNDING_DIVISOR | 1));
    // Until a new peak has been followed, the last one's figures are the best that there are.
    bool is_known = view->is_followed || is_last || !before;
    row[PEAK_SITE] = sums->site;
    row[PEAK_BYTES] = sums->bytes;
    row[PEAK_COUNT] = sums->blocks;
    row[PEAK_FREED_IN_PASS] = is_known ? sums->freed_in_pass : before[PEAK_FREED_IN_PASS];
    row[PEAK_FREED_BEFORE] = is_known ? sums->freed_before_pass : before[PEAK_FREED_BEFORE];
    row[PEAK_BELOW] = has_high ? (view->bytes - sums->high) & (is_last ? -1 : -unit) : -1;
    row[PEAK_IS_BACKWARD] = sums->is_backward;
    if (!sums->bytes && !has_high && sums->site != view->site && !(before && before[PEAK_SITE]))
        return false;
    if (!before)
        return true;
    bool differs = memcmp(row, before, sizeof(journal_row)) != 0;
    memcpy(before, row, sizeof(journal_row));
    return differs;
}

// `known` is NULL for a failure.
static void put_view(unsigned gauge, const tape_view *view, journaled *known, bool is_last) {
    static journal_row rows[ROWS_PER_RECORD];
    bool is_due = !known || is_last || known->bytes != view->bytes;
    if (view->site)
        snapshot_describe_site(site_at(view->site));
    for (size_t next = 0; view->bytes > 0 && (is_due || next < view->count); is_due = false) {
        size_t count = 0;
        for (; next < view->count && count < ROWS_PER_RECORD; next++) {
            const peak_row *sums = &view->rows[next];
            int64_t *before = known ? journaled_row(known, (size_t)sums->site) : NULL;
            if ((before || !known) && make_row(rows[count], sums, view, before, is_last))
                snapshot_describe_site(site_at((uint32_t)rows[count++][PEAK_SITE]));
        }
        if (count || is_due)
            journal_put(RECORD(peak, .memory = memory_name(gauge ? MEMORY_DEVICE : MEMORY_CPU),
                               .device = gauge ? gauge - MEMORY_DEVICE : 0, .failed = !known,
                               .bytes = view->bytes, .time_us = view->time_us, .site = view->site,
                               .run = view->run, .step = view->step, .updates = backward_updates(),
                               .after_pass = view->after_pass, .sampled = view->is_sampled,
                               .rows = {(int64_t *)rows, count * PEAK_COLUMNS}));
    }
    if (known)
        known->bytes = view->bytes;
}

// CPU tensors count only until a GPU is used.
static bool counts(unsigned gauge) {
    return gauge >= MEMORY_DEVICE || (gauge == MEMORY_CPU && !ledger_has_seen_gpu());
}

static unsigned gauge_end(void) {
    return MEMORY_DEVICE + (unsigned)ledger_device_count();
}

static unsigned highest_gauge(void) {
    unsigned highest = ledger_has_seen_gpu() ? MEMORY_DEVICE : MEMORY_CPU;
    for (unsigned gauge = MEMORY_DEVICE; gauge < gauge_end(); gauge++)
        highest = tape_highest(gauge) > tape_highest(highest) ? gauge : highest;
    return highest;
}

static void weigh_passes(const tape_view *view, journaled *known) {
    known->used_by_pass = known->unused = 0;
    for (const peak_row *row = view->rows; row < view->rows + view->count; row++) {
        known->used_by_pass += row->freed_in_pass;
        if (row->blocks > 2 && !row->freed_in_pass &&
            site_at((uint32_t)row->site)->origin == ORIGIN_FORWARD)
            known->unused += row->freed_before_pass;
    }
}

// Whether the peak is in a step of training, and not in a forward pass that no backward pass uses.
static bool is_in_step(const tape_view *view, const journaled *known) {
    int64_t share = view->bytes / NEAR_DIVISOR;
    return view->opens_pass && known->unused < share &&
           (site_at(view->site)->origin == ORIGIN_BATCH || known->used_by_pass > share);
}

// A step is searched just before its backward pass. The graph is whole there, and shows which of
// the variables' tensors it has saved.
static void plan_search(const tape_view *view, bool ends_step) {
    uint32_t place = ends_step ? view->opens_pass : view->site;
    int64_t divisor = place == state.searched_site ? RISE_DIVISOR : MOVED_RISE_DIVISOR;
    int64_t standing =
        SHORTEST_STANDING + smaller(view->risen_at / STANDING_DIVISOR, LONGEST_STANDING);
    // In a training, only the next backward pass shows what kind of peak it is.
    int64_t since = view->is_followed || !view->opens_pass ? view->risen_at : view->reached_at;
    bool is_due =
        view->events - since >= standing &&
        view->bytes > state.searched_bytes + state.searched_bytes / divisor &&
        (state.searches < FREE_SEARCHES || view->events / PATIENCE_FACTOR >= state.searched_events);
    uint32_t arrived = atomic_exchange(&arrived_site, 0);
    if (arrived) {
        state.searches++;
        state.searched_site = arrived;
        state.searched_bytes = state.planned_bytes;
        state.searched_events = view->events;
    }
    state.planned_bytes = view->bytes;
    bool is_patient = !ends_step && view->events / PATIENCE_FACTOR < view->risen_at;
    awaited_level = is_patient ? view->bytes - view->bytes / NEAR_DIVISOR : 1;
    peaks_awaited_site = is_due && !arrived ? place : 0;
}

static void put_peak(unsigned gauge, bool is_last) {
    tape_view view;
    if (!counts(gauge) || !tape_read(gauge, is_last ? TAPE_PEAK : TAPE_NEWS, &view))
        return;
    put_view(gauge, &view, &state.of[gauge], is_last);
    if (!view.is_partial)
        weigh_passes(&view, &state.of[gauge]);
    if (settings.python && view.site && is_large(view.bytes) && !view.is_sampled &&
        gauge == highest_gauge())
        plan_search(&view, is_in_step(&view, &state.of[gauge]));
    free(view.rows);
}

void peaks_at_checkpoint(memory_kind memory, int device) {
    if (settings_exceeds_tolerance(tape_highest(gauge_index(memory, device))))
        put_peak(gauge_index(memory, device), false);
}

void peaks_at_run_end(void) {
    for (unsigned gauge = 0; gauge < gauge_end(); gauge++)
        if (tape_highest(gauge) - state.of[gauge].bytes > state.of[gauge].bytes / ROUNDING_DIVISOR)
            put_peak(gauge, false);
}

void peaks_at_exit(void) {
    for (unsigned gauge = 0; gauge < gauge_end(); gauge++)
        put_peak(gauge, true);
}

void peaks_at_failure(int device, uint32_t site_id, uint32_t owner) {
    unsigned gauge = gauge_index(MEMORY_DEVICE, device);
    put_peak(gauge, false);
    state.full_device = device;
    state.failed_site = site_id;
    tape_view view;
    if (!tape_read(gauge, TAPE_NOW, &view))
        return;
    bool has_row = !site_id;
    for (size_t i = 0; i < view.count; i++)
        has_row |= view.rows[i].site == site_id;
    if (!has_row)
        view.rows[view.count++] = (peak_row){.site = site_id};
    view.site = site_id;
    view.run = owner;
    view.time_us = clock_microseconds();
    view.step = backward_updates() + 1;
    put_view(gauge, &view, NULL, false);
    free(view.rows);
}

__attribute__((noinline)) void peaks_arrive(void) {
    uint32_t place = peaks_awaited_site;
    if (!place || !awaited_level ||
        ledger_live(site_at(place)->kind.memory, site_at(place)->kind.device) < awaited_level ||
        !atomic_compare_exchange_strong(&peaks_awaited_site, &place, 0))
        return;
    passes_at_arrival = backward_count();
    arrived_site = place;
    pending_ask_for_peak_search();
}

// Once a backward pass has begun, the graph is no longer that of the peak.
bool peaks_take_search(void) {
    return pending_take_peak_search() && backward_count() == passes_at_arrival;
}

peak_row *peaks_read(bool at_failure, peak_facts *facts, size_t *count) {
    tape_view view = {0};
    state_lock();
    unsigned gauge = at_failure ? gauge_index(MEMORY_DEVICE, state.full_device) : highest_gauge();
    if (tape_read(gauge, at_failure ? TAPE_NOW : TAPE_PEAK, &view) && !at_failure &&
        counts(gauge) && snapshot_take()) {
        put_view(gauge, &view, &state.of[gauge], false);
        journal_commit();
    }
    *facts = (peak_facts){view.bytes, at_failure ? state.failed_site : view.site, view.cleared,
                          is_large(view.bytes)};
    state_unlock();
    *count = view.count;
    return view.rows;
}
