// Allocation for the command, which stops with a message when memory runs out. Code that lives in
// a user's process must not use it.
#pragma once

#include <stddef.h>

// Returns the block, unless it is NULL.
void *memory_checked(void *block);

// Zeroed.
void *memory_new(size_t count, size_t size);

// Never NULL. Also cJSON's allocator, once memory_guard_json has run.
void *memory_resize(void *block, size_t size);
void memory_guard_json(void);

char *memory_copy_text(const char *text);
// With invalid UTF-8 spelled out.
char *memory_copy_valid(const char *text);
__attribute__((format(printf, 1, 2))) char *memory_format(const char *format, ...);

// Frees a pointer, an ARRAY's items or an index_map's slots as its variable goes out of scope.
#define SCOPED __attribute__((cleanup(memory_free_first_member)))
void memory_free_first_member(void *variable);

// A growing array, empty when zeroed. Free `items` when done.
#define ARRAY(type)   \
    struct {          \
        type *items;  \
        size_t count; \
    }

// Appends a zeroed item and yields a pointer to it, valid until the next append.
#define ARRAY_APPEND(array)                                                                 \
    ((array).items = memory_make_room((array).items, (array).count, sizeof *(array).items), \
     &(array).items[(array).count++])

// Loops with `item` pointing at each item. The body must not append to the array.
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name to declare.
#define ARRAY_EACH(item, array)                              \
    for (__typeof__((array).items[0]) *item = (array).items; \
         item && item < (array).items + (array).count; item++)
// NOLINTEND(bugprone-macro-parentheses)

#define ARRAY_SORT(array, compare) \
    memory_sort((array).items, (array).count, sizeof *(array).items, compare)

// Defines a function for ARRAY_SORT. The expression compares `a` and `b`, which point to items.
// NOLINTBEGIN(bugprone-macro-parentheses): `type` is one.
#define DEFINE_ORDER(name, type, expression)                 \
    static int name(const void *first, const void *second) { \
        type const *a = first;                               \
        type const *b = second;                              \
        return expression;                                   \
    }
// NOLINTEND(bugprone-macro-parentheses)

// By an int64_t member, in rising order if `direction` is 1 and falling if it is -1.
#define ARRAY_SORT_BY(array, member, direction)                              \
    memory_sort_by((array).items, (array).count, sizeof *(array).items,      \
                   _Generic((array).items->member, int64_t                   \
                            : offsetof(__typeof__(*(array).items), member)), \
                   direction)
void memory_sort_by(void *items, size_t count, size_t size, size_t offset, int direction);

// Unlike qsort, it takes the NULL of an empty array.
void memory_sort(void *items, size_t count, size_t size,
                 int (*compare)(const void *, const void *));

void *memory_make_room(void *items, size_t count, size_t size);
