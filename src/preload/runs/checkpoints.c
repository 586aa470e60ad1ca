#include "runs/checkpoints.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "journal/writer.h"
#include "ledger/ledger.h"
#include "runs/books.h"
#include "runs/devices.h"
#include "runs/host_memory.h"
#include "runs/peaks.h"
#include "runs/pending.h"
#include "runs/progress.h"
#include "runs/questions.h"
#include "runs/runs.h"
#include "runs/snapshot.h"
#include "stack/backward.h"
#include "support/per_process.h"
#include "support/settings.h"
#include "trend/trend.h"

// A window is this share of the work so far, so ten times the work adds 150 checkpoints. The floors
// that are kept here reach back over all but a fiftieth of it.
enum { WINDOW_DIVISOR = 64, KEPT_FLOORS = 512 };

// In a new phase, such as an evaluation after a long training, windows start short again, and are
// this share of the phase so far.
enum { PHASE_DIVISOR = 8, SHORTEST_PHASE_WINDOW = 4 };

// A window also ends once use is a stride above the last one's peak. The stride lengthens by this
// share each time, and shortens otherwise, so climbing at most doubles the checkpoints.
enum { STRIDE_DIVISOR = 8 };

// Growth is worth an early warning once it is large and has lasted, or takes such a share of the
// GPU that there may be no time to wait. With no model at work it may be data being loaded, and
// must go further.
enum { NOTABLE_GROWTH = 64 << 20, URGENT_DIVISOR = 16, PATIENCE_WITHOUT_MODEL = 4 };
static const double NOTABLE_SECONDS = 2;

// Before so many allocations, none is old enough to be listed. Growth beside a known leak must be
// such a share of it. After the free searches, the work or the growth must double for another.
enum { FREE_SEARCHES = 8, FEWEST_TO_LIST = 96, NOTABLE_SHARE_DIVISOR = 8 };

// Once searches have taken this long beyond half of the process's time, the next one waits for the
// job to catch up. Those at the end, at a full GPU and for a question never do.
static const double FREE_SEARCH_SECONDS = 5;
static const double LONGEST_SEARCH_SECONDS = 30;

// From so many runs on, the searches between them name most of what grows.
enum { MANY_RUNS = 3 };

typedef struct {
    trend_point floors[KEPT_FLOORS];
    size_t count;
    double rising_since; // Zero while it does not.
    int64_t stage;       // The steps and passes at the last checkpoint.
    int64_t search_from; // The work before which there is no further search, or warning.
    int64_t warn_from;
    int64_t searched_growth; // The most that has brought on a search, or a warning.
    int64_t warned_growth;
    int64_t searched_floor; // When the latest search was asked for.
    int64_t stride;
    int64_t ceiling;
} history;

// Under the boundary lock.
static PER_PROCESS struct {
    history *of[MOST_GAUGES];
    int64_t limits[MOST_DEVICES];
    unsigned searches;
    bool has_listed; // A search has come since a model was at work.
    double started;
    double searching_since; // Zero once the latest search has been added to `search_seconds`.
    double search_seconds;
} state;

static PER_PROCESS _Atomic int64_t replays;
static PER_PROCESS atomic_bool was_in_pass;

// A search counts as lasting until the next window or run ends.
bool checkpoints_can_afford_search(void) {
    double now = clock_seconds(CLOCK_MONOTONIC);
    if (state.started == 0)
        state.started = now;
    if (state.searching_since > 0) {
        double taken = now - state.searching_since;
        state.search_seconds += taken < LONGEST_SEARCH_SECONDS ? taken : LONGEST_SEARCH_SECONDS;
        state.searching_since = 0;
    }
    return state.search_seconds <= FREE_SEARCH_SECONDS + (now - state.started) / 2;
}

void checkpoints_time_search(void) {
    state.searching_since = clock_seconds(CLOCK_MONOTONIC);
}

static void add_floor(history *past, ledger_window ended) {
    if (past->count == KEPT_FLOORS) {
        past->floors[1].bytes = smaller(past->floors[0].bytes, past->floors[1].bytes);
        memmove(past->floors, past->floors + 1, --past->count * sizeof *past->floors);
    }
    past->floors[past->count++] = (trend_point){ended.work, ended.floor};
    trend found = trend_of(past->floors, past->count, settings.tolerance);
    if (found.kind != TREND_RISING)
        past->rising_since = 0;
    else if (past->rising_since == 0)
        past->rising_since = clock_seconds(CLOCK_MONOTONIC);
}

static bool is_notable(const history *past, int64_t capacity, bool model_at_work) {
    int patience = model_at_work || !settings.python ? 1 : PATIENCE_WITHOUT_MODEL;
    int64_t growth = progress.growing_explained + progress.growing_unexplained;
    double seconds = clock_seconds(CLOCK_MONOTONIC) - past->rising_since;
    return (capacity > 0 && growth >= capacity / URGENT_DIVISOR * patience) ||
           (growth >= NOTABLE_GROWTH && seconds >= NOTABLE_SECONDS * patience * patience);
}

// For sites whose growth has yet to be explained. Or to list the holders of a job that may have let
// go of everything by its end.
static bool needs_search(const history *past, ledger_window ended) {
    if (was_in_pass && past->rising_since > 0 && ended.floor / 2 >= past->searched_floor)
        return true;
    int64_t growth = progress.growing_unexplained;
    if (settings_exceeds_tolerance(growth) &&
        growth >= progress.growing_explained / NOTABLE_SHARE_DIVISOR &&
        (past->rising_since > 0 || runs_begun() < MANY_RUNS))
        return state.searches < FREE_SEARCHES || ended.work >= past->search_from ||
               growth / 2 >= past->searched_growth;
    return !state.has_listed && progress.model_repeats && runs_begun() <= 1 &&
           ended.work - ended.phase_start >= FEWEST_TO_LIST &&
           settings_exceeds_tolerance(ended.floor);
}

static void decide(history *past, ledger_window ended, int64_t capacity) {
    int64_t stage = backward_count() + progress.passes;
    int64_t growth = progress.growing_explained + progress.growing_unexplained;
    if (past->rising_since > 0 && is_notable(past, capacity, stage != past->stage) &&
        (ended.work >= past->warn_from || growth / 2 >= past->warned_growth)) {
        past->warn_from = ended.work * 2;
        past->warned_growth = larger(past->warned_growth, growth);
        pending_add_warning();
    }
    past->stage = stage;
    if (checkpoints_can_afford_search() && pending_can_add_search() && needs_search(past, ended)) {
        past->search_from = ended.work * 2;
        past->searched_growth = larger(past->searched_growth, progress.growing_unexplained);
        past->searched_floor = ended.floor;
        pending_add_search();
    }
}

static void plan_next_window(history *past, ledger_window ended, memory_kind memory, int device) {
    int64_t in_phase = ended.work - ended.phase_start;
    int64_t step = past->stride / STRIDE_DIVISOR + 1;
    past->stride += ended.peak > past->ceiling ? step : -step;
    if (in_phase <= 1 || past->stride < settings.tolerance)
        past->stride = settings.tolerance;
    past->ceiling = (in_phase <= 1 ? ledger_live(memory, device) : ended.peak) + past->stride;
    int64_t length = smaller(ended.work / WINDOW_DIVISOR,
                             larger(SHORTEST_PHASE_WINDOW, in_phase / PHASE_DIVISOR));
    ledger_limit_window(memory, device, ended.work + length, past->ceiling);
}

static void take_checkpoint(history *past, ledger_window ended, memory_kind memory, int device,
                            uint32_t place, uint64_t size) {
    add_floor(past, ended);
    // A forked helper with CPU tensors alone gets a journal only from the agent, which can tell a
    // data loader's worker from a server's.
    if (!journal_started() && memory == MEMORY_CPU) {
        if (past->rising_since > 0 && pending_can_add_search() && ended.work >= past->search_from) {
            past->search_from = ended.work * 2;
            pending_add_search();
        }
        host_memory_sample(NULL, 0);
        return;
    }
    if (!snapshot_take())
        return;
    int64_t busy[BUSY_SITES];
    size_t busy_count = progress_take_busy(memory, device, busy);
    journal_put(RECORD(checkpoint, .memory = memory_name(memory), .device = device,
                       .time_us = clock_microseconds(), .work = ended.work,
                       .steps = backward_count(), .passes = progress.passes, .replays = replays,
                       .floor = ended.floor, .peak = ended.peak, .repeats = progress.repeats,
                       .updates = backward_updates(), .site = place, .size = (int64_t)size,
                       .busy = {busy, busy_count}));
    peaks_at_checkpoint(memory, device);
    journal_commit();
    host_memory_sample(busy, busy_count);
    int64_t capacity = state.limits[device] ? state.limits[device] : devices_total(device);
    if ((memory == MEMORY_CPU) == (state_counted_side() == SIDE_CPU))
        decide(past, ended, memory == MEMORY_DEVICE ? capacity : 0);
}

__attribute__((noinline)) void checkpoints_end_window(memory_kind memory, int device,
                                                      uint32_t place, uint64_t size) {
    if (!state_try_lock()) // The window lasts until the next allocation.
        return;
    ledger_window ended = ledger_end_window(memory, device);
    history **past = &state.of[gauge_index(memory, device)];
    if (!*past)
        *past = calloc(1, sizeof **past);
    plan_next_window(*past ? *past : &(history){0}, ended, memory, device);
    if (*past && !state_is_finished())
        take_checkpoint(*past, ended, memory, device, place, size);
    state_unlock();
    questions_attend();
    books_count_checkpoint(gauge_index(memory, device));
    pending_pass_on();
}

void checkpoints_count_replay(int device) {
    atomic_fetch_add_explicit(&replays, 1, memory_order_relaxed);
    if (device >= ledger_device_count())
        return;
    ledger_skip_work(MEMORY_DEVICE, device, 1);
    if (ledger_window_is_over(MEMORY_DEVICE, device))
        checkpoints_end_window(MEMORY_DEVICE, device, 0, 0);
}

void checkpoints_note_search(void) {
    pending_clear_search();
    state.searches++;
    state.has_listed |= progress.model_repeats;
    was_in_pass = false;
}

void checkpoints_note_unfinished_pass(void) {
    was_in_pass = true;
}

void checkpoints_note_limit(int device, int64_t bytes) {
    state_lock();
    if (device >= 0 && device < MOST_DEVICES && snapshot_take()) {
        state.limits[device] = bytes;
        journal_put(RECORD(limit, .device = device, .bytes = bytes));
        journal_commit();
    }
    state_unlock();
}
