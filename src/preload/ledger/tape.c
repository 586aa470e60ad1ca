#include "ledger/tape.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "support/blind_spots.h"
#include "support/hot_path.h"
#include "support/settings.h"

enum { NOTABLE_RISE_DIVISOR = 16 };

// A peak's blocks are followed to the end of the next backward pass, or for so many events.
enum { MOST_FOLLOWED = 1 << 16, YOUNG_SLOTS = 1 << 13, YOUNG_PROBES = 8, PEAK_BITS = 16 };

typedef enum { SITE_UNSEEN, SITE_PLAIN, SITE_FORWARD, SITE_BACKWARD, SITE_LEFT_OUT } site_class;

// The figures at the peak are copied from the live ones at the site's first change after it, so a
// new peak costs the same however many sites there are.
typedef struct {
    int64_t bytes, high, made;
    int32_t count;
    site_class class;
    int64_t peak; // The number of the peak that the rest is about.
    int64_t bytes_then, count_then, freed_in_pass, freed_before_pass;
} site_sums;

typedef struct {
    tape_event ring[TAPE_RING_BYTES / sizeof(tape_event)];
    tape_cursor *cursor;
    atomic_bool locked;
    atomic_bool has_failed;
    _Atomic int64_t ledger_high; // What the ledger counts when use is at its peak.
    _Atomic int64_t highest;
    const tape_event *unfolded;
    tape_view view;
    int64_t in_use, left_out, peaks, stamped, risen_to;
    int64_t from_passes, through_forward; // What backward passes have left: now, and back then.
    uint32_t latest_site;
    bool in_pass;
    site_sums *sites; // By ID.
    bool *changed;    // Likewise: since the last reading of TAPE_NEWS.
    int64_t settled;  // The number of the peak, if it had been followed by then.
    size_t capacity;
    uint64_t young[YOUNG_SLOTS]; // The live blocks made since the peak, with its number's low bits.
} tape;

static _Atomic(tape *) tapes[MOST_GAUGES];
HOT_DATA _Atomic(const thread_record *) tape_cpu_thread;

RARE_PATH static tape *start_tape(unsigned gauge, tape_cursor *cursor) {
    tape *fresh =
        aligned_alloc(TAPE_RING_BYTES, (sizeof *fresh / TAPE_RING_BYTES + 1) * TAPE_RING_BYTES);
    tape *known = NULL;
    if (!fresh) {
        blind_spot_no_memory();
        return NULL;
    }
    memset(fresh, 0, sizeof *fresh);
    fresh->cursor = cursor;
    fresh->unfolded = fresh->ring;
    if (!atomic_compare_exchange_strong(&tapes[gauge], &known, fresh)) {
        free(fresh);
        return known;
    }
    if (gauge == MEMORY_CPU)
        tape_cpu_thread = this_thread;
    *cursor = fresh->ring;
    return fresh;
}

// A holder that does not let go in a second may be this thread, beneath a signal's handler. The
// tape is then given up, and the journal keeps the peak as it was.
RARE_PATH static bool await_lock(tape *own) {
    enum { YIELDS = 200, NAPS = 1000 };
    for (int tries = 0; tries < YIELDS + NAPS && !own->has_failed; tries++) {
        if (!atomic_exchange_explicit(&own->locked, true, memory_order_acquire))
            return true;
        tries < YIELDS ? sched_yield() : usleep(1000);
    }
    if (!atomic_exchange(&own->has_failed, true))
        blind_spot(STILL_JUDGED,
                   "A thread stalled in a hook, so a later peak may have been missed.");
    return false;
}

// Acquire and release: each holder sees the sums as the one before left them. A tape that has
// failed is not folded again, as its ring may have wrapped.
static bool try_lock(tape *own) {
    return !atomic_load_explicit(&own->has_failed, memory_order_relaxed) &&
           (!atomic_exchange_explicit(&own->locked, true, memory_order_acquire) || await_lock(own));
}

static void unlock(tape *own) {
    atomic_store_explicit(&own->locked, false, memory_order_release);
}

// A peak is what a framework counts as in use. That leaves out idle pools, and what its libraries
// take from the driver for their handles and buffers. The books have both.
static site_class classify(const site *place) {
    static const char *const libraries[] = {"/libcublas",   "/libcudnn", "/libcusolver",
                                            "/libcusparse", "/libcufft", "/libnccl"};
    memory_role role = place->kind.role;
    if (role_is(role, PRIVATE_POOL | CUDA_OBJECT))
        return SITE_LEFT_OUT;
    for (size_t i = 0; i < place->depth; i++) {
        const site_frame *frame = place->frames[i];
        bool may_be_handle = role_is(role, FROM_DRIVER) && frame->native && settings.python;
        for (size_t at = 0; may_be_handle && at < sizeof libraries / sizeof *libraries; at++)
            if (strstr(frame->file, libraries[at]))
                return SITE_LEFT_OUT;
        if (role == ROLE_TENSOR &&
            (strcmp(frame->name, "_engine_run_backward") == 0 ||
             (i == 0 &&
              (strcmp(frame->name, "backward") == 0 || strcmp(frame->name, "grad") == 0))) &&
            strstr(frame->file, "/torch/autograd/"))
            return SITE_BACKWARD;
    }
    return place->origin == ORIGIN_FORWARD ? SITE_FORWARD : SITE_PLAIN;
}

RARE_PATH static bool meet_site(tape *own, uint32_t id) {
    if (id >= own->capacity) {
        size_t capacity = 2 * (size_t)id + 64;
        site_sums *sites = realloc(own->sites, capacity * sizeof *sites);
        bool *changed = realloc(own->changed, capacity * sizeof *changed);
        own->sites = sites ? sites : own->sites;
        own->changed = changed ? changed : own->changed;
        if (!sites || !changed) {
            own->has_failed = true;
            return false;
        }
        memset(sites + own->capacity, 0, (capacity - own->capacity) * sizeof *sites);
        memset(changed + own->capacity, 0, (capacity - own->capacity) * sizeof *changed);
        own->capacity = capacity;
    }
    own->sites[id].class = classify(site_at(id));
    return true;
}

// Enters a new block, or takes out one that is freed. Returns whether it was made since the peak.
static bool is_young(tape *own, uint64_t key, bool freed) {
    uint64_t entry = key << PEAK_BITS | (uint16_t)own->peaks;
    uint64_t *slots = &own->young[hash_word(HASH_SEED, key) % (YOUNG_SLOTS - YOUNG_PROBES)];
    for (uint64_t *slot = slots; slot < slots + YOUNG_PROBES; slot++) {
        if (freed ? *slot == entry : !*slot || (uint16_t)*slot != (uint16_t)entry) {
            *slot = freed ? 0 : entry;
            return true;
        }
    }
    return !freed;
}

__attribute__((noinline)) static void follow(tape *own, site_sums *sums, tape_event next) {
    if (!is_young(own, next.key_and_flags >> TAPE_FLAG_BITS, next.key_and_flags & TAPE_FREED))
        *(own->in_pass ? &sums->freed_in_pass : &sums->freed_before_pass) +=
            (int64_t)(next.size_and_site >> SITE_ID_BITS);
    own->view.is_followed =
        own->view.events - own->view.reached_at > MOST_FOLLOWED && !own->in_pass;
}

RARE_PATH static void turn_pass(tape *own) {
    own->in_pass = !own->in_pass;
    if (own->in_pass) {
        own->view.opens_pass = own->latest_site;
        own->view.cleared = larger(0, own->through_forward - own->from_passes);
    } else {
        own->view.after_pass = larger(own->view.after_pass, own->in_use);
        own->view.is_followed = true;
    }
}

static void raise_peak(tape *own, uint32_t id) {
    own->peaks++;
    own->view.reached_at = own->view.events;
    own->view.bytes = own->in_use;
    own->view.site = id;
    own->view.is_followed = false;
    if (own->in_use > own->risen_to + own->risen_to / NOTABLE_RISE_DIVISOR) {
        own->risen_to = own->in_use;
        own->view.risen_at = own->view.events;
    }
}

__attribute__((always_inline)) static inline void fold(tape *own, tape_event next) {
    uint32_t id = next.size_and_site & ((1U << SITE_ID_BITS) - 1);
    if (RARELY(id >= own->capacity || !own->sites[id].class) && !meet_site(own, id))
        return;
    site_sums *sums = &own->sites[id];
    int64_t made = !(next.key_and_flags & TAPE_FREED);
    int64_t bytes = (int64_t)(next.size_and_site >> SITE_ID_BITS) * (2 * made - 1);
    if (RARELY(sums->class == SITE_LEFT_OUT)) {
        own->left_out += bytes;
        return;
    }
    own->view.events++;
    own->changed[id] = true;
    if (RARELY(!(next.key_and_flags & TAPE_IN_PASS) == own->in_pass))
        turn_pass(own);
    if (RARELY(sums->peak != own->peaks))
        *sums = (site_sums){sums->bytes, sums->high,  sums->made,  sums->count, sums->class,
                            own->peaks,  sums->bytes, sums->count, 0,           0};
    if (RARELY(!own->view.is_followed))
        follow(own, sums, next);
    // Allocations and frees alternate in no order that a processor could predict, hence no branch.
    sums->bytes += bytes;
    sums->count += (int32_t)(2 * made - 1);
    sums->made += made;
    own->in_use += bytes;
    own->from_passes += bytes * (sums->class == SITE_BACKWARD);
    sums->high = larger(sums->high, own->in_use * made);
    own->latest_site += (id - own->latest_site) * (uint32_t)made;
    own->through_forward +=
        (own->from_passes - own->through_forward) * (made & (sums->class == SITE_FORWARD));
    if (RARELY(own->in_use > own->view.bytes))
        raise_peak(own, id);
}

__attribute__((noinline)) static void fold_ring(tape *own) {
    // Acquire: pairs with the release in tape_add, so the events are whole.
    const tape_event *end = atomic_load_explicit(own->cursor, memory_order_acquire);
    for (const tape_event *next = own->unfolded; end && next < end; next++)
        fold(own, *next);
    own->unfolded = end ? end : own->unfolded;
}

// A peak is folded as it happens, so this is its time.
static void stamp(tape *own) {
    if (own->stamped != own->peaks) {
        own->stamped = own->peaks;
        own->view.time_us = clock_microseconds();
        own->view.step = backward_updates() + 1;
        atomic_store_explicit(&own->highest, own->view.bytes, memory_order_relaxed);
    }
    atomic_store_explicit(&own->ledger_high, own->view.bytes + own->left_out, memory_order_relaxed);
}

__attribute__((noinline)) void tape_add_at_once(unsigned gauge, tape_cursor *cursor,
                                                tape_event next) {
    tape *own = tapes[gauge] ? tapes[gauge] : start_tape(gauge, cursor);
    if (!own || !try_lock(own))
        return;
    fold_ring(own);
    fold(own, next);
    stamp(own);
    unlock(own);
}

__attribute__((noinline)) void tape_wrap(unsigned gauge) {
    tape *own = tapes[gauge];
    bool is_locked = try_lock(own);
    if (is_locked) {
        fold_ring(own);
        stamp(own);
        own->unfolded = own->ring;
    }
    *own->cursor = own->ring;
    if (is_locked)
        unlock(own);
}

__attribute__((noinline)) void tape_note_high(unsigned gauge, int64_t in_use, uint32_t run) {
    tape *own = tapes[gauge];
    if (!own || in_use < atomic_load_explicit(&own->ledger_high, memory_order_relaxed))
        return;
    if (!try_lock(own))
        return;
    fold_ring(own);
    if (own->view.reached_at == own->view.events)
        own->view.run = run;
    stamp(own);
    unlock(own);
}

void tape_note_census(unsigned gauge) {
    tape *own = tapes[gauge];
    if (own && try_lock(own)) {
        own->view.is_sampled = true;
        unlock(own);
    }
}

static peak_row row_of(const tape *own, uint32_t id, bool now) {
    const site_sums *sums = &own->sites[id];
    peak_row row = {id,
                    sums->bytes,
                    sums->count,
                    .high = sums->high,
                    .made = sums->made,
                    .is_backward = sums->class == SITE_BACKWARD};
    if (!now && sums->peak == own->peaks) {
        row.bytes = sums->bytes_then;
        row.blocks = sums->count_then;
        row.freed_in_pass = smaller(sums->freed_in_pass, row.bytes);
        row.freed_before_pass = smaller(sums->freed_before_pass, row.bytes - row.freed_in_pass);
    }
    return row;
}

bool tape_read(unsigned gauge, tape_reading reading, tape_view *view) {
    tape *own = tapes[gauge];
    if (!own || !try_lock(own))
        return false;
    fold_ring(own);
    stamp(own);
    *view = own->view;
    view->bytes = reading == TAPE_NOW ? own->in_use : view->bytes;
    view->is_partial = reading == TAPE_NEWS && own->settled == own->peaks;
    view->rows = own->has_failed ? NULL : malloc((own->capacity + 1) * sizeof *view->rows);
    for (uint32_t id = 0; view->rows && id < own->capacity; id++)
        if (view->is_partial ? own->changed[id] : own->sites[id].made)
            view->rows[view->count++] = row_of(own, id, reading == TAPE_NOW);
    if (reading == TAPE_NEWS && view->rows && own->capacity) {
        memset(own->changed, 0, own->capacity * sizeof *own->changed);
        own->settled = view->is_followed ? own->peaks : 0;
    }
    unlock(own);
    return view->rows;
}

int64_t tape_highest(unsigned gauge) {
    tape *own = tapes[gauge];
    return own ? own->highest : 0;
}

// Another thread may have been folding, so nothing of a tape can be trusted enough to free it.
void tape_after_fork(void) {
    memset((void *)tapes, 0, sizeof tapes);
    tape_cpu_thread = NULL;
}
