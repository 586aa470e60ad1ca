#include "util/index_map.h"

#include <stdlib.h>

#include "base/hash.h"

struct index_map_slot {
    uint64_t key;
    size_t index_plus_one; // Zero in an empty slot.
};

static struct index_map_slot *slot_for(const index_map *map, uint64_t key) {
    size_t at = hash_word(HASH_SEED, key) & (map->capacity - 1);
    while (map->slots[at].index_plus_one && map->slots[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->slots[at];
}

static void grow(index_map *map) {
    index_map grown = *map;
    grown.capacity = map->capacity ? map->capacity * 2 : 16;
    grown.slots = map->owner ? arena_new(map->owner, grown.capacity, sizeof *grown.slots)
                             : memory_new(grown.capacity, sizeof *grown.slots);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].index_plus_one)
            *slot_for(&grown, map->slots[i].key) = map->slots[i];
    if (!map->owner)
        free(map->slots);
    *map = grown;
}

size_t index_map_find(const index_map *map, uint64_t key) {
    return map->capacity ? slot_for(map, key)->index_plus_one - 1 : NO_INDEX;
}

size_t index_map_claim(index_map *map, uint64_t key, size_t fresh) {
    if (map->count * 2 >= map->capacity)
        grow(map);
    struct index_map_slot *slot = slot_for(map, key);
    if (!slot->index_plus_one) {
        *slot = (struct index_map_slot){key, fresh + 1};
        map->count++;
    }
    return slot->index_plus_one - 1;
}

size_t index_map_tally(index_map *map, uint64_t key) {
    index_map_claim(map, key, 0);
    return slot_for(map, key)->index_plus_one++;
}

void index_map_free(index_map *map) {
    free(map->slots);
    *map = (index_map){0};
}
