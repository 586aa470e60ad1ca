#include "ledger/origins.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/hash.h"

// More than one, as the very first may be a table that is only built once.
enum { OPENING_SITES = 3 };

static intern_set all_calls;

static bool is_named(const site_frame *frame, const char *name) {
    return !frame->native && strcmp(frame->name, name) == 0;
}

static bool is_forward(const site_frame *frame) {
    return is_named(frame, "_call_impl") || is_named(frame, "forward");
}

static bool is_constructor(const site_frame *frame) {
    return is_named(frame, "__init__");
}

static bool is_batch(const site_frame *frame) {
    return !frame->native && !files_is_users(frame->file) &&
           (strstr(frame->name, "load") || is_named(frame, "backward") ||
            is_named(frame, "_apply") || is_named(frame, "step") || is_named(frame, "deepcopy") ||
            is_named(frame, "from_pretrained"));
}

// The index of the outermost such frame, plus one. Zero if there is none.
static size_t outermost(site_frame *const *frames, size_t depth,
                        bool (*matches)(const site_frame *frame)) {
    size_t end = depth;
    while (end > 0 && !matches(frames[end - 1]))
        end--;
    return end;
}

// The call is known by the frames from `first` outwards.
static site_call *call_of(uint64_t hash, site_frame *const *frames, size_t depth, size_t first) {
    for (size_t i = first; i < depth; i++)
        hash = hash_word(hash, frames[i]->node.hash);
    site_call *known = intern_find(&all_calls, hash);
    site_call *fresh = known ? NULL : calloc(1, sizeof *fresh);
    if (!fresh)
        return known;
    fresh->node.hash = hash;
    known = intern_add(&all_calls, &fresh->node);
    if (known != fresh)
        free(fresh);
    return known;
}

stack_origin origins_classify(uint64_t kind_hash, site_frame *const *frames, size_t depth) {
    stack_origin found = {0};
    size_t callers = outermost(frames, depth, is_forward);
    if (callers)
        found.origin = ORIGIN_FORWARD;
    else if (outermost(frames, depth, is_batch))
        found.origin = ORIGIN_BATCH;
    else if ((callers = outermost(frames, depth, is_constructor)))
        found.origin = ORIGIN_CONSTRUCTOR;
    found.call = callers ? call_of(kind_hash, frames, depth, callers) : NULL;
    found.opens_call = found.call && atomic_fetch_add(&found.call->sites, 1) < OPENING_SITES;
    return found;
}
