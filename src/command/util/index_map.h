// A map from a 64-bit key to a position in the caller's array. For the command only.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "util/arena.h"

#define NO_INDEX SIZE_MAX

// Empty when zeroed.
typedef struct {
    struct index_map_slot *slots;
    size_t capacity;
    size_t count;
    arena *owner; // If this is set while it is empty, it is freed with that arena.
} index_map;

// NO_INDEX when the key is absent.
size_t index_map_find(const index_map *map, uint64_t key);

// Returns the key's index, giving it `fresh` first if it had none.
size_t index_map_claim(index_map *map, uint64_t key, size_t fresh);

// For a map of counts. Adds one to the key's, and returns it.
size_t index_map_tally(index_map *map, uint64_t key);

void index_map_free(index_map *map);
