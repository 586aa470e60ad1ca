#include "stack/pools.h"

#include <string.h>

#include "base/files.h"
#include "support/loaded.h"
#include "support/thread_local.h"

#define DESCRIPTOR(name, traits) [ALLOCATOR_##name] = &name##_allocator,
static const allocator *const allocators[ALLOCATOR_COUNT] = {ALLOCATORS(DESCRIPTOR)};

static THREAD_LOCAL allocator_id filling;

void pools_fill_for(allocator_id owner) {
    filling = owner;
}

bool pools_is_filling(void) {
    return filling != NO_ALLOCATOR;
}

const site_frame *pools_caller_in(const char *library, site_frame *const *frames, size_t depth) {
    size_t at = 0;
    while (at < depth && files_name_begins(frames[at]->file, "libcudart"))
        at++;
    return at < depth && files_name_begins(frames[at]->file, library) ? frames[at] : NULL;
}

static const char *first_library(const allocator *owner, const char **paths, size_t count) {
    for (const char *const *library = owner->libraries; *library; library++)
        for (size_t at = 0; at < count; at++)
            if (files_name_begins(paths[at], *library))
                return *library;
    return NULL;
}

site_kind pools_settle(site_kind asked, site_frame *const *frames, size_t depth,
                       const native_stack *whole) {
    const char *paths[NATIVE_MOST_FRAMES];
    size_t count = 0;
    loaded_module module;
    for (int at = 0; at < whole->depth; at++)
        if (loaded_find_module(whole->addresses[at], &module))
            paths[count++] = module.path;

    block_request request = {asked.memory, .is_stream_ordered = asked.role == ROLE_STREAM_BLOCK,
                             .returns = whole->addresses, .depth = whole->depth};
    asked.role = filling ? ROLE_RESERVE : ROLE_BLOCK;
    asked.allocator = filling;
    for (allocator_id id = NO_ALLOCATOR + 1; asked.role == ROLE_BLOCK && id < ALLOCATOR_COUNT;
         id++) {
        if (!(request.library = first_library(allocators[id], paths, count)))
            continue;
        request.is_direct = pools_caller_in(request.library, frames, depth);
        asked.role = allocators[id]->role_of(&request);
        asked.allocator = asked.role == ROLE_BLOCK ? NO_ALLOCATOR : id;
    }
    return asked;
}

allocator_id pools_allocator_named(const char *name) {
    allocator_id id = ALLOCATOR_COUNT - 1;
    while (id != NO_ALLOCATOR && strcmp(allocators[id]->name, name) != 0)
        id--;
    return id;
}
