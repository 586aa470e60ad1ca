#include "runs/books.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "driver/descriptors.h"
#include "driver/figures.h"
#include "driver/graph_pools.h"
#include "journal/writer.h"
#include "runs/pending.h"
#include "runs/snapshot.h"
#include "support/per_process.h"

// Each gives some forty entries for ten times the work or time, and runs give four times as many.
enum { CHECKPOINTS_APART = 4, OBJECTS_DIVISOR = 16, RUNS_DIVISOR = 64 };
enum { SHORTEST_PAUSE_US = 500000, TIME_DIVISOR = 16 };

// The judge is asked about the early warning at this growth of the remainder, and at each doubling.
enum { NOTABLE_GROWTH = 256 << 20 };

// Another thread may be taking the books, or allocating. A question has no later chance.
enum { PATIENCE_MS = 100, ATTEMPTS_IF_ASKED = 3 };

static PER_PROCESS atomic_bool busy;
static PER_PROCESS atomic_int checkpoints[MOST_GAUGES]; // Since they last brought on an entry.
static PER_PROCESS _Atomic int64_t objects;
static PER_PROCESS _Atomic int64_t objects_due;
static PER_PROCESS _Atomic uint32_t run_due;
static PER_PROCESS atomic_bool opened;
static PER_PROCESS _Atomic int64_t taken_us;
static PER_PROCESS atomic_bool closed;

// While `busy`.
static PER_PROCESS struct {
    int64_t remainder;
    int64_t sites;
    int64_t growth; // While the program reached no new code, which might have loaded kernels.
    int doublings;
} of_device[MOST_DEVICES];

static bool has_grown_notably(const books_record *books) {
    __typeof__(*of_device) *past = &of_device[books->device];
    if (books->driver < 0)
        return false;
    int64_t remainder = books->driver - books->accounted;
    if (past->remainder && past->sites == books->sites)
        past->growth = larger(0, past->growth + remainder - past->remainder);
    past->remainder = remainder;
    past->sites = books->sites;
    bool is_notable = past->growth >> past->doublings >= NOTABLE_GROWTH;
    past->doublings += is_notable;
    return is_notable;
}

static bool put_books(int device, device_figures figures, bool asked) {
    const record *entry =
        RECORD(books, .device = device, .time_us = clock_microseconds(), .driver = figures.driver,
               .accounted = figures.accounted, .rounding = figures.rounding,
               .in_pools = figures.in_pools, .sites = sites_count(), .asked = asked,
               .device_used = figures.device_used, .uuid = *figures.uuid ? figures.uuid : NULL);
    if (!state_lock_at_exit())
        return false;
    if (!state_is_finished() && snapshot_take()) {
        journal_put(entry);
        journal_commit();
    }
    state_unlock();
    return !asked && has_grown_notably(&entry->books);
}

static bool claim(int patience_ms) {
    while (!closed && atomic_exchange(&busy, true)) {
        if (patience_ms-- == 0)
            return false;
        usleep(1000);
    }
    return !closed;
}

// No other thread may be asking the driver while it shuts down.
static void close_books(void) {
    claim(1000);
    closed = true;
}

// No hook sees these change.
static void update_ledger(void) {
    descriptors_check_all();
    graph_pools_measure();
}

static void take(int patience_ms, bool asked) {
    int count = figures_device_count();
    if (count == 0 || !claim(patience_ms))
        return;
    if (!atomic_exchange(&opened, true))
        atexit(close_books);
    update_ledger();
    bool warn = false;
    for (int device = 0; device < count; device++) {
        device_figures figures;
        bool known = false;
        for (int attempts = asked ? ATTEMPTS_IF_ASKED : 1; !known && attempts > 0; attempts--)
            known = figures_of(device, &figures);
        warn |= known && put_books(device, figures, asked);
    }
    if (!asked)
        taken_us = clock_microseconds();
    busy = false;
    if (warn) {
        pending_add_warning();
        pending_pass_on();
    }
}

void books_take(void) {
    figures_prepare();
    figures_await_nvml();
    take(PATIENCE_MS, false);
}

void books_take_for_question(bool may_wait) {
    take(may_wait ? PATIENCE_MS : 0, true);
}

int64_t books_pass_time(void) {
    static PER_PROCESS int64_t started_us;
    int64_t now = clock_microseconds();
    started_us = started_us ? started_us : now;
    int64_t pause = larger(SHORTEST_PAUSE_US, (now - started_us) / TIME_DIVISOR);
    if (figures_know_of_cuda() && now - taken_us >= pause)
        books_take();
    return pause;
}

void books_after_run(uint32_t number) {
    if (number < run_due) {
        update_ledger();
        return;
    }
    run_due = number + 1 + number / RUNS_DIVISOR;
    books_take();
}

// By the busiest total alone, as NVML takes several times as long as the rest of a checkpoint.
void books_count_checkpoint(unsigned gauge) {
    if (++checkpoints[gauge] < CHECKPOINTS_APART && opened)
        return;
    for (unsigned each = 0; each < MOST_GAUGES; each++)
        checkpoints[each] = 0;
    take(0, false);
}

void books_count_object(void) {
    int64_t count = ++objects;
    if (count < objects_due)
        return;
    objects_due = count + 1 + count / OBJECTS_DIVISOR;
    take(0, false);
}
