// The peer that one would write first, written well: open addressing under a mutex, at most half
// full, with entries in place and no tombstones.
#include <pthread.h>

#include "base/hash.h"
#include "table_subject.h"

typedef struct {
    uint64_t key;
    table_value value;
} entry;

typedef struct {
    pthread_mutex_t lock;
    entry *entries;
    size_t capacity;
    size_t count;
} guarded;

static size_t home_of(const guarded *map, uint64_t key) {
    return hash_word(HASH_SEED, key) & (map->capacity - 1);
}

// The key's index, or the free one where it belongs.
static size_t locate(const guarded *map, uint64_t key) {
    size_t index = home_of(map, key);
    while (map->entries[index].key != key && map->entries[index].key != 0)
        index = (index + 1) & (map->capacity - 1);
    return index;
}

static bool grow(guarded *map) {
    entry *old = map->entries;
    size_t old_capacity = map->capacity;
    size_t capacity = old_capacity ? 2 * old_capacity : 1024;
    entry *entries = calloc(capacity, sizeof *entries);
    if (!entries)
        return false;
    map->entries = entries;
    map->capacity = capacity;
    for (size_t index = 0; index < old_capacity; index++)
        if (old[index].key != 0)
            entries[locate(map, old[index].key)] = old[index];
    free(old);
    return true;
}

static void *create(void) {
    guarded *map = calloc(1, sizeof *map);
    if (map)
        pthread_mutex_init(&map->lock, NULL);
    return map;
}

static bool insert(void *context, uint64_t key, table_value value) {
    guarded *map = context;
    pthread_mutex_lock(&map->lock);
    bool has_room = 2 * map->count < map->capacity || grow(map);
    if (has_room) {
        map->entries[locate(map, key)] = (entry){key, value};
        map->count++;
    }
    pthread_mutex_unlock(&map->lock);
    return has_room;
}

// Moves back whichever later entries would be cut off from their homes by the gap.
static void close_gap(guarded *map, size_t gap) {
    size_t mask = map->capacity - 1;
    for (size_t next = (gap + 1) & mask; map->entries[next].key != 0; next = (next + 1) & mask) {
        if (((next - home_of(map, map->entries[next].key)) & mask) >= ((next - gap) & mask)) {
            map->entries[gap] = map->entries[next];
            gap = next;
        }
    }
    map->entries[gap].key = 0;
}

static bool remove_key(void *context, uint64_t key, table_value *value) {
    guarded *map = context;
    pthread_mutex_lock(&map->lock);
    size_t index = locate(map, key);
    bool found = map->entries[index].key != 0;
    if (found) {
        *value = map->entries[index].value;
        close_gap(map, index);
        map->count--;
    }
    pthread_mutex_unlock(&map->lock);
    return found;
}

const table_subject table_mutex = {"mutex", create, insert, remove_key, NULL, NULL};
