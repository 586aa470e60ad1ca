#include "ledger/origins.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/hash.h"

// More than one, as the very first may be a table that is only built once.
enum { OPENING_SITES = 3 };

static intern_set all_calls;

typedef enum { FORWARD, CONSTRUCTOR, BATCH, MODEL_USE, EXAMINED } frame_trait;

static bool is_named(const site_frame *frame, const char *name) {
    return strcmp(frame->name, name) == 0;
}

static bool is_batch(const site_frame *frame) {
    return !files_is_users(frame->file) &&
           (strstr(frame->name, "load") || is_named(frame, "backward") ||
            is_named(frame, "_apply") || is_named(frame, "step") || is_named(frame, "deepcopy") ||
            is_named(frame, "from_pretrained"));
}

// A bit for each. A new stack is nearly all old frames, so their names are read only once.
static unsigned traits_of(site_frame *frame) {
    unsigned traits = atomic_load_explicit(&frame->traits, memory_order_relaxed);
    if (traits || frame->native)
        return traits;
    bool is_module_call = is_named(frame, "_call_impl");
    traits = (is_module_call || is_named(frame, "forward")) << FORWARD |
             is_named(frame, "__init__") << CONSTRUCTOR | is_batch(frame) << BATCH |
             (is_module_call || is_named(frame, "backward")) << MODEL_USE | 1 << EXAMINED;
    atomic_store_explicit(&frame->traits, traits, memory_order_relaxed);
    return traits;
}

// The index of the outermost such frame, plus one. Zero if there is none.
static size_t outermost(site_frame *const *frames, size_t depth, frame_trait trait) {
    size_t end = depth;
    while (end > 0 && !(traits_of(frames[end - 1]) >> trait & 1))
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
    size_t constructor = outermost(frames, depth, CONSTRUCTOR);
    // A constructor may try its layers on a sample, which is not yet use.
    stack_origin found = {.uses_model = outermost(frames, depth, MODEL_USE) > constructor};
    size_t callers = outermost(frames, depth, FORWARD);
    if (callers)
        found.origin = ORIGIN_FORWARD;
    else if (outermost(frames, depth, BATCH))
        found.origin = ORIGIN_BATCH;
    else if ((callers = constructor))
        found.origin = ORIGIN_CONSTRUCTOR;
    found.call = callers ? call_of(kind_hash, frames, depth, callers) : NULL;
    found.opens_call = found.call && atomic_fetch_add(&found.call->sites, 1) < OPENING_SITES;
    return found;
}
