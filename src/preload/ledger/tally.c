// A thread adds to its tally with plain loads and stores, under its `adding` flag. A boundary
// swaps the pointer for NULL, fences, and then waits to see the flag down: from then on the thread
// cannot be using the old tally, since its next load of the pointer finds NULL.
#include "ledger/tally.h"

#include <sched.h>
#include <stdlib.h>

#include "base/hash.h"
#include "ledger/threads.h"
#include "support/blind_spots.h"
#include "support/fence.h"

enum { FIRST_CAPACITY = 256, PATIENCE = 1000 };

// Sites are numbered as they are met, odd and even apart, so a training step walks the slots nearly
// in order, and few of its sites collide.
static inline size_t first_probe(uint32_t run, uint32_t site) {
    return site / 2 + (run * 2 + site % 2) * 0x9e3779b1U;
}

static inline change *probe(tally *sums, size_t at) {
    return &sums->slots[at & (sums->capacity - 1)];
}

static inline change *slot_for(tally *sums, uint32_t run, uint32_t site) {
    for (size_t at = first_probe(run, site);; at += hash_word(HASH_SEED + run, site) | 1) {
        change *slot = probe(sums, at);
        if ((slot->site == site && slot->run == run) || !slot->site)
            return slot;
    }
}

static inline bool has_room(const tally *sums) {
    return sums && sums->used * 2 < sums->capacity;
}

static bool grow(tally **sums) {
    tally *old = *sums;
    size_t capacity = old ? old->capacity * 2 : FIRST_CAPACITY;
    tally *grown = calloc(1, sizeof *grown + capacity * sizeof(change));
    if (!grown)
        return false;
    grown->capacity = capacity;
    for (size_t i = 0; old && i < old->capacity; i++) {
        if (old->slots[i].site) {
            *slot_for(grown, old->slots[i].run, old->slots[i].site) = old->slots[i];
            grown->used++;
        }
    }
    free(old);
    *sums = grown;
    return true;
}

static change *claim_slot(tally *sums, uint32_t run, uint32_t site) {
    change *slot = slot_for(sums, run, site);
    if (!slot->site) {
        sums->used++;
        slot->run = run;
        slot->site = site;
    }
    return slot;
}

static inline void add(change *slot, change delta) {
    slot->count += delta.count;
    slot->bytes += delta.bytes;
    slot->allocations += delta.allocations;
    slot->largest = delta.largest > slot->largest ? delta.largest : slot->largest;
}

// Growing frees the old tally, so it is first taken back from where a boundary could get it.
static tally *make_room(thread_record *self) {
    tally *sums = atomic_exchange(&self->tally, NULL);
    grow(&sums);
    atomic_store(&self->tally, sums);
    return has_room(sums) ? sums : NULL;
}

__attribute__((noinline)) static change *find_slot(thread_record *self, tally *sums, uint32_t run,
                                                   uint32_t site) {
    if (!has_room(sums))
        sums = make_room(self);
    return sums ? claim_slot(sums, run, site) : NULL;
}

bool tally_add(change delta) {
    thread_record *self = threads_self();
    // The flag is up already only if a signal handler has interrupted this very function.
    if (RARELY(!self || atomic_load_explicit(&self->adding, memory_order_relaxed)))
        return false;
    fence_raise(&self->adding);
    tally *sums = atomic_load(&self->tally);
    change *slot = USUALLY(sums) ? probe(sums, first_probe(delta.run, delta.site)) : NULL;
    if (RARELY(!slot || (slot->site ^ delta.site) | (slot->run ^ delta.run)))
        slot = find_slot(self, sums, delta.run, delta.site);
    if (USUALLY(slot))
        add(slot, delta);
    fence_lower(&self->adding);
    return slot;
}

static bool has_let_go(thread_record *thread) {
    for (int tries = 0; atomic_load(&thread->adding); tries++) {
        if (tries == PATIENCE)
            return false;
        sched_yield();
    }
    return true;
}

static void merge(tally **total, tally *sums) {
    if (!*total) {
        *total = sums;
        return;
    }
    for (const change *slot = sums->slots; slot < sums->slots + sums->capacity; slot++) {
        if (!slot->site)
            continue;
        if (has_room(*total) || grow(total))
            add(claim_slot(*total, slot->run, slot->site), *slot);
        else
            blind_spot_no_memory();
    }
    free(sums);
}

static void collect(tally **total, thread_record *thread) {
    if (thread->taken && has_let_go(thread)) {
        merge(total, thread->taken);
        thread->taken = NULL;
    }
}

tally *tally_take(void) {
    bool from_others = false;
    tally *total = NULL;
    thread_record *first = threads_first();
    for (thread_record *thread = first; thread; thread = thread->next) {
        collect(&total, thread); // Left from a time when it was suspended.
        if (!thread->taken && atomic_load(&thread->tally)) {
            thread->taken = atomic_exchange(&thread->tally, NULL);
            from_others |= thread != this_thread;
        }
    }
    if (from_others)
        fence_all_threads();
    for (thread_record *thread = first; thread; thread = thread->next)
        collect(&total, thread);
    return total;
}
