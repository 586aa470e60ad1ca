#include "ledger/sites.h"

#include <stdlib.h>
#include <string.h>

_Atomic(site **) site_chunks[1 << (SITE_ID_BITS - SITE_CHUNK_BITS)];

static intern_set all_sites;
static _Atomic uint32_t site_counts[2]; // By site_uses_model.

static site **place_for(uint32_t id) {
    if (id >> SITE_ID_BITS)
        return NULL;
    _Atomic(site **) *link = &site_chunks[id >> SITE_CHUNK_BITS];
    site **chunk = atomic_load(link);
    if (!chunk) {
        site **fresh = calloc(1 << SITE_CHUNK_BITS, sizeof(site *));
        if (!fresh)
            return NULL;
        if (atomic_compare_exchange_strong(link, &chunk, fresh))
            chunk = fresh;
        else
            free(fresh);
    }
    return &chunk[id & ((1U << SITE_CHUNK_BITS) - 1)];
}

site *site_intern(site_kind kind, site_frame *const *frames, size_t depth) {
    uint64_t hash = site_kind_hash(HASH_SEED, kind);
    for (size_t i = 0; i < depth; i++)
        hash = hash_word(hash, frames[i]->node.hash);
    site *known = intern_find(&all_sites, hash);
    if (known)
        return known;

    stack_origin found = origins_classify(site_kind_hash(HASH_SEED, kind), frames, depth);
    bool in_model = found.uses_model;
    uint32_t id = 2 * atomic_fetch_add_explicit(&site_counts[in_model], 1, memory_order_relaxed) +
                  2 - in_model;
    site **place = place_for(id);
    site *fresh = place ? calloc(1, sizeof *fresh + depth * sizeof(site_frame *)) : NULL;
    if (!fresh)
        return NULL;
    fresh->node.hash = hash;
    fresh->id = id;
    fresh->kind = kind;
    fresh->depth = depth;
    for (size_t i = 0; i < depth; i++)
        fresh->frames[i] = frames[i];
    fresh->origin = found.origin;
    fresh->call = found.call;
    fresh->opens_call = found.opens_call;
    *place = fresh;
    known = intern_add(&all_sites, &fresh->node);
    if (known != fresh) {
        *place = NULL;
        free(fresh);
    }
    return known;
}

uint32_t sites_count(void) {
    return site_counts[0] + site_counts[1];
}

bool site_passes_through(uint32_t id, const char *file, const char *function, uint64_t first_line,
                         uint64_t last_line) {
    const site *place = site_at(id);
    for (size_t i = 0; i < place->depth; i++) {
        const site_frame *frame = place->frames[i];
        if (frame->place >= first_line && frame->place <= last_line &&
            strcmp(frame->name, function) == 0 && strcmp(frame->file, file) == 0)
            return true;
    }
    return false;
}

void site_visit_python_frames(uint32_t id, python_frame_visitor *visitor, void *context) {
    const site *place = site_at(id);
    for (size_t i = 0; i < place->depth; i++) {
        const site_frame *frame = place->frames[i];
        if (!frame->native)
            visitor(frame->file, frame->name, (int)frame->place, context);
    }
}
