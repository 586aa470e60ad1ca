#include "util/memory.h"

#include <cJSON.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/exit_codes.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/warn.h"

void *memory_checked(void *block) {
    if (!block) {
        warn_user("out of memory. The journals are kept: run `gpuleak report` on them later.");
        exit(EXIT_UNJUDGED);
    }
    return block;
}

void *memory_new(size_t count, size_t size) {
    return memory_checked(calloc(count ? count : 1, size));
}

void *memory_resize(void *block, size_t size) {
    return memory_checked(realloc(block, size ? size : 1));
}

static void *allocate(size_t size) {
    return memory_resize(NULL, size);
}

void memory_guard_json(void) {
    cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = allocate, .free_fn = free});
}

char *memory_copy_text(const char *text) {
    return memory_checked(strdup(text));
}

char *memory_copy_valid(const char *text) {
    size_t capacity = strlen(text) * 4 + 1;
    char *valid = text_valid(allocate(capacity), capacity, text);
    return memory_resize(valid, strlen(valid) + 1);
}

char *memory_format(const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return memory_checked(length < 0 ? NULL : text);
}

void memory_free_first_member(void *variable) {
    void *block;
    memcpy(&block, variable, sizeof block);
    free(block);
}

void *memory_make_room(void *items, size_t count, size_t size) {
    // Capacity doubles whenever the count reaches a power of two, so it need not be stored.
    if ((count & (count - 1)) == 0)
        items = memory_resize(items, (count ? count * 2 : 1) * size);
    memset((char *)items + count * size, 0, size);
    return items;
}

typedef struct {
    size_t offset;
    int direction;
} sort_key;

static int by_member(const void *a, const void *b, void *context) {
    const sort_key *key = context;
    return key->direction * COMPARE(*(const int64_t *)((const char *)a + key->offset),
                                    *(const int64_t *)((const char *)b + key->offset));
}

void memory_sort_by(void *items, size_t count, size_t size, size_t offset, int direction) {
    if (items)
        qsort_r(items, count, size, by_member, &(sort_key){offset, direction});
}

void memory_sort(void *items, size_t count, size_t size,
                 int (*compare)(const void *, const void *)) {
    if (items)
        qsort(items, count, size, compare);
}
