// A set of objects, kept beside them as one bit for each address.
#pragma once

#include <stdint.h>

#include "heap/region.h"

// Objects are at least this far apart. A chunk of addresses has one bitmap.
enum { SEEN_GRAIN_BITS = 4, SEEN_CHUNK_BITS = 20, SEEN_RECENT = 64 };

// Empty when zeroed, but for its account.
typedef struct {
    budget *account;
    bool is_full; // The budget is spent, and what is in further chunks counts as seen.
    region chunks, bitmaps;
    size_t chunk_count, chunk_slots;
    struct seen_chunk {
        uintptr_t chunk; // Zero in an empty slot: no object is in the first.
        size_t first_word;
    } recent[SEEN_RECENT];
} seen_set;

// Puts the chunk among the recent ones. False if the set is full.
bool seen_turn_to(seen_set *set, uintptr_t chunk);

// Returns whether it is new, and with `add`, adds it.
static inline bool seen_is_new(seen_set *set, const void *object, bool add) {
    uintptr_t chunk = (uintptr_t)object >> SEEN_CHUNK_BITS;
    const struct seen_chunk *slot = &set->recent[chunk % SEEN_RECENT];
    if (chunk != slot->chunk && !seen_turn_to(set, chunk))
        return false;
    size_t place = ((uintptr_t)object % (1 << SEEN_CHUNK_BITS)) >> SEEN_GRAIN_BITS;
    uint64_t *word = (uint64_t *)set->bitmaps.start + slot->first_word + place / 64;
    uint64_t bit = UINT64_C(1) << place % 64;
    if (*word & bit)
        return false;
    *word |= add ? bit : 0;
    return true;
}

void seen_free(seen_set *set);
