#include "ledger/frames.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

static intern_set all_frames;
static _Atomic uint32_t last_frame_id;

site_frame *frame_intern(bool native, const char *file, const char *name, uint64_t place) {
    uint64_t hash = hash_word(hash_text(hash_text(HASH_SEED + native, file), name), place);
    site_frame *known = intern_find(&all_frames, hash);
    if (known)
        return known;

    size_t file_size = strlen(file) + 1;
    size_t name_size = strlen(name) + 1;
    site_frame *fresh = calloc(1, sizeof *fresh + file_size + name_size);
    if (!fresh)
        return NULL;
    char *text = (char *)(fresh + 1);
    fresh->node.hash = hash;
    fresh->id = atomic_fetch_add_explicit(&last_frame_id, 1, memory_order_relaxed) + 1;
    fresh->native = native;
    fresh->place = place;
    fresh->file = memcpy(text, file, file_size);
    fresh->name = memcpy(text + file_size, name, name_size);
    known = intern_add(&all_frames, &fresh->node);
    if (known != fresh)
        free(fresh);
    return known;
}
