// Many small values that are all freed together.
#pragma once

#include <stddef.h>
#include <string.h>

#include "util/memory.h"

// Empty when zeroed.
typedef struct {
    struct arena_block *block;
    size_t used;
    ARRAY(struct arena_array *) arrays;
} arena;

// Zeroed, and never NULL.
void *arena_new(arena *owner, size_t count, size_t size);
void *arena_copy(arena *owner, const void *items, size_t count, size_t size);

// These spell out invalid UTF-8.
const char *arena_text(arena *owner, const char *text);
__attribute__((format(printf, 2, 3))) const char *arena_format(arena *owner, const char *format,
                                                               ...);

void arena_free(arena *owner);

// As ARRAY_APPEND, for an array whose items are freed with the arena. An array grows by one of the
// two alone.
#define ARENA_APPEND(owner, array)                                                                \
    ((array).items = arena_make_room(owner, (array).items, (array).count, sizeof *(array).items), \
     &(array).items[(array).count++])
void *arena_make_room(arena *owner, void *items, size_t count, size_t size);

// Gives an empty LIST room for so many items, which LIST_ADD then yields in turn.
#define LIST_RESERVE(owner, list, most) \
    ((list).items = arena_new(owner, most, sizeof *(list).items))
#define LIST_ADD(list) ((list).items[(list).count++])
