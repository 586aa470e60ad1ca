#include "heap/seen.h"

#include "base/hash.h"

enum { BITMAP_BYTES = 1 << (SEEN_CHUNK_BITS - SEEN_GRAIN_BITS - 3), FIRST_SLOTS = 4096 };

typedef struct seen_chunk slot;

static slot *slot_of(slot *table, size_t slots, uintptr_t chunk) {
    size_t at = hash_word(HASH_SEED, chunk) & (slots - 1);
    while (table[at].chunk && table[at].chunk != chunk)
        at = (at + 1) & (slots - 1);
    return &table[at];
}

static bool grow(seen_set *set) {
    size_t slots = set->chunk_slots ? 2 * set->chunk_slots : FIRST_SLOTS;
    region larger = {0};
    if (!region_fit(&set->bitmaps, slots / 2 * BITMAP_BYTES, set->account) ||
        !region_fit(&larger, slots * sizeof(slot), set->account))
        return false;
    const slot *old = set->chunks.start;
    for (size_t i = 0; i < set->chunk_slots; i++)
        if (old[i].chunk)
            *slot_of(larger.start, slots, old[i].chunk) = old[i];
    region_free(&set->chunks, set->account);
    set->chunks = larger;
    set->chunk_slots = slots;
    return true;
}

bool seen_turn_to(seen_set *set, uintptr_t chunk) {
    set->is_full = set->is_full || (2 * set->chunk_count >= set->chunk_slots && !grow(set));
    if (set->is_full)
        return false;
    slot *found = slot_of(set->chunks.start, set->chunk_slots, chunk);
    if (!found->chunk)
        *found = (slot){chunk, set->chunk_count++ * (BITMAP_BYTES / sizeof(uint64_t))};
    set->recent[chunk % SEEN_RECENT] = *found;
    return true;
}

void seen_free(seen_set *set) {
    region_free(&set->chunks, set->account);
    region_free(&set->bitmaps, set->account);
}
