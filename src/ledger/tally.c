#include "ledger/tally.h"

#include <sched.h>
#include <stdlib.h>

#include "base/hash.h"
#include "ledger/threads.h"
#include "support/blind_spots.h"

// A thread's slot holds NULL, its tally, or IN_USE. Only the owner writes IN_USE or replaces it,
// and only tally_take replaces a tally with NULL, so a tally has one user at a time.
#define IN_USE ((tally *)1)

enum { FIRST_CAPACITY = 32, PATIENCE = 1000 };

static change *slot_for(tally *sums, change delta) {
    size_t at = hash_word(HASH_SEED, (uint64_t)delta.run << 32 | delta.site);
    for (;; at++) {
        change *slot = &sums->slots[at & (sums->capacity - 1)];
        if (!slot->site || (slot->site == delta.site && slot->run == delta.run))
            return slot;
    }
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
            *slot_for(grown, old->slots[i]) = old->slots[i];
            grown->used++;
        }
    }
    free(old);
    *sums = grown;
    return true;
}

static bool add(tally **sums, change delta) {
    if ((!*sums || (*sums)->used * 2 >= (*sums)->capacity) && !grow(sums))
        return false;
    change *slot = slot_for(*sums, delta);
    (*sums)->used += !slot->site;
    *slot = (change){delta.run, delta.site, slot->count + delta.count, slot->bytes + delta.bytes};
    return true;
}

bool tally_add(change delta) {
    thread_record *self = threads_self();
    if (!self)
        return false;
    // Acquires what an earlier owner of this record released below.
    tally *sums = atomic_exchange_explicit(&self->tally, IN_USE, memory_order_acquire);
    if (sums == IN_USE) // A signal handler has interrupted this very function.
        return false;
    bool added = add(&sums, delta);
    // Releases the new sums to the compare-and-swap in take_from.
    atomic_store_explicit(&self->tally, sums, memory_order_release);
    return added;
}

static tally *take_from(thread_record *thread) {
    for (int tries = 0; tries < PATIENCE; tries++) {
        tally *sums = atomic_load_explicit(&thread->tally, memory_order_relaxed);
        if (sums == IN_USE)
            sched_yield();
        else if (!sums || atomic_compare_exchange_strong(&thread->tally, &sums, NULL))
            return sums;
    }
    return NULL;
}

tally *tally_take(void) {
    tally *total = NULL;
    for (thread_record *thread = threads_first(); thread; thread = thread->next) {
        tally *sums = take_from(thread);
        if (!total) {
            total = sums;
            continue;
        }
        for (size_t i = 0; sums && i < sums->capacity; i++)
            if ((sums->slots[i].count || sums->slots[i].bytes) && !add(&total, sums->slots[i]))
                blind_spot_no_memory();
        free(sums);
    }
    return total;
}
