#include "util/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { BLOCK_WORDS = 512 };

struct arena_block {
    struct arena_block *earlier;
    size_t capacity;
    uint64_t words[];
};

struct arena_array {
    size_t place; // Among its owner's.
    uint64_t words[];
};

void *arena_new(arena *owner, size_t count, size_t size) {
    size_t words = (count * size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    if (!owner->block || owner->used + words > owner->block->capacity) {
        size_t capacity = words > BLOCK_WORDS ? words : BLOCK_WORDS;
        struct arena_block *fresh = memory_new(1, sizeof *fresh + capacity * sizeof(uint64_t));
        *fresh = (struct arena_block){owner->block, capacity};
        owner->block = fresh;
        owner->used = 0;
    }
    owner->used += words;
    return &owner->block->words[owner->used - words];
}

void *arena_copy(arena *owner, const void *items, size_t count, size_t size) {
    void *copy = arena_new(owner, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

const char *arena_text(arena *owner, const char *text) {
    if (!*text)
        return "";
    SCOPED char *valid = memory_copy_valid(text);
    return arena_copy(owner, valid, strlen(valid) + 1, 1);
}

const char *arena_format(arena *owner, const char *format, ...) {
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return arena_text(owner, text);
}

// Like realloc, for a block that this function gave, or NULL.
static void *arena_resize(arena *owner, void *block, size_t size) {
    size_t place = block ? ((struct arena_array *)block - 1)->place : owner->arrays.count;
    struct arena_array **array = block ? &owner->arrays.items[place] : ARRAY_APPEND(owner->arrays);
    *array = memory_resize(*array, sizeof **array + size);
    (*array)->place = place;
    return (*array)->words;
}

void *arena_make_room(arena *owner, void *items, size_t count, size_t size) {
    if ((count & (count - 1)) == 0) // As in memory_make_room.
        items = arena_resize(owner, items, (count ? count * 2 : 1) * size);
    memset((char *)items + count * size, 0, size);
    return items;
}

void arena_free(arena *owner) {
    for (struct arena_block *block; (block = owner->block); free(block))
        owner->block = block->earlier;
    ARRAY_EACH (array, owner->arrays)
        free(*array);
    free(owner->arrays.items);
    *owner = (arena){0};
}
