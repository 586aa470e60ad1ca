#include "judge/replay/stacks.h"

#include "base/files.h"
#include "base/hash.h"

static frame_list named(const process *one, stack_frame *place) {
    const frame_record *told = &place->record;
    if (place->named.items)
        return place->named;
    if (*told->module)
        return place->named = one->settings->name_native_frame(told, one->kept);
    LIST_RESERVE(one->kept, place->named, 1);
    if (!files_is_gpuleaks(told->file))
        LIST_ADD(place->named) = (report_frame){told->function, told->file, NULL,
                                                larger(told->line, 0), !files_is_users(told->file)};
    return place->named;
}

const alloc_site *stacks_split(process *one, size_t site) {
    alloc_site *place = &one->sites.items[site];
    if (place->allocated_at.items)
        return place;
    size_t count = 0;
    ARRAY_EACH (index, place->frames)
        count += named(one, &one->frames.items[*index]).count;
    frame_list frames = {0};
    LIST_RESERVE(one->kept, frames, count);
    ARRAY_EACH (index, place->frames)
        ARRAY_EACH (frame, one->frames.items[*index].named)
            LIST_ADD(frames) = *frame;
    size_t inside = 0;
    while (inside < count && frames.items[inside].library)
        inside++;
    inside = inside == count ? 0 : inside; // With no line of the user's, the whole stack is shown.
    place->allocated_inside = (frame_list){frames.items, inside};
    place->allocated_at = (frame_list){frames.items + inside, count - inside};
    return place;
}

static bool is_run_function(const process *one, const char *function) {
    const char *name = one->header.run_function;
    return *name && strcmp(function, strrchr(name, '.') ? strrchr(name, '.') + 1 : name) == 0;
}

uint64_t stacks_identity(const process *one, size_t site) {
    alloc_site *own = &one->sites.items[site];
    if (own->identity)
        return own->identity;
    uint64_t hash = HASH_SEED;
    ARRAY_EACH (place, own->frames) {
        const frame_record *frame = &one->frames.items[*place].record;
        hash = hash_text(hash_text(hash, frame->module), frame->file);
        hash = hash_word(hash, (uint64_t)(frame->offset + frame->line));
        if (is_run_function(one, frame->function))
            break;
    }
    return own->identity = hash;
}

uint64_t stacks_hash_own_frames(process *one, size_t site, bool portable) {
    frame_list frames = stacks_split(one, site)->allocated_at;
    uint64_t hash = HASH_SEED;
    ARRAY_EACH (frame, frames) {
        if (!frame->library || frames.items->library) {
            hash = hash_text(hash, portable ? basename(frame->file) : frame->file);
            hash = hash_text(hash, frame->function);
            hash = portable ? hash : hash_word(hash, (uint64_t)frame->line);
        }
        if (!portable && is_run_function(one, frame->function))
            break;
    }
    return hash;
}

uint64_t stacks_fingerprint(process *one, size_t site) {
    return hash_word(hash_text(HASH_SEED, memory_name(one->sites.items[site].memory)),
                     stacks_hash_own_frames(one, site, true));
}

bool stacks_is_asked_by(const process *one, size_t site, const char *function) {
    enum { NEAR_FRAMES = 4 }; // The runtime has up to three. Naming a frame may be slow.
    const alloc_site *place = &one->sites.items[site];
    for (size_t i = 0; i < place->frames.count && i < NEAR_FRAMES; i++) {
        frame_list calls = named(one, &one->frames.items[place->frames.items[i]]);
        ARRAY_EACH (frame, calls)
            if (frame->module && strstr(frame->function, function))
                return true;
    }
    return false;
}

const framework *stacks_framework(const process *one, size_t site) {
    const framework *found = NULL;
    ARRAY_EACH (index, one->sites.items[site].frames)
        found = found ? found : framework_of(one->frames.items[*index].record.file);
    return found;
}

bool stacks_has_frame(const process *one, size_t site, const char *path, const char *function) {
    ARRAY_EACH (index, one->sites.items[site].frames) {
        const frame_record *frame = &one->frames.items[*index].record;
        if (strstr(frame->file, path) && (!function || strcmp(frame->function, function) == 0))
            return true;
    }
    return false;
}
