#include "judge/inventory/host_parts.h"

// No part is more than what the parts before it have left of the rise. So the surest comes first.
static int64_t take(int64_t *left, int64_t wanted) {
    int64_t taken = larger(0, smaller(wanted, *left));
    *left -= taken;
    return taken;
}

static int64_t outside_malloc(const process *one, const host_split *at) {
    return larger(0, one->host.samples.items[at->sample].resident - at->told.taken) -
           (at->search.bytes - at->search.in_malloc);
}

// Room that tensors have used before is their cache, whether they are in it now or not.
static int64_t idle(const host_split *at) {
    return at->told.taken - at->told.in_use + at->told.tensors - at->told.most_tensors;
}

static int64_t native(const host_split *at) {
    return at->told.in_use - at->told.tensors - at->search.in_malloc;
}

host_shares host_parts_between(const process *one, const host_split *from, const host_split *to) {
    const host_record *samples = one->host.samples.items;
    int64_t left = samples[to->sample].bytes - samples[from->sample].bytes;
    if (left <= 0 || (one->header.python && !(from->searched && to->searched)))
        return (host_shares){0};
    host_shares found = {.rise = left};
    int64_t python = to->search.bytes - from->search.bytes;
    int64_t named = 0;
    ARRAY_EACH (holder, to->search.holders)
        named += holder->growth;
    // A holder may also have grown into what other objects let go of.
    int64_t resident = take(&left, python) + larger(0, named - larger(python, 0));
    found.scale = (double)resident / (double)larger(larger(python, named), 1);
    found.parts[PART_UNSPLIT] = (int64_t)((double)larger(0, python - named) * found.scale);
    found.parts[PART_COPIED] = take(&left, to->told.copied - from->told.copied);
    if (!to->told.taken) {
        found.parts[PART_UNSPLIT] += left;
        return found;
    }
    found.parts[PART_MALLOC] = take(&left, native(to) - native(from));
    found.parts[PART_IDLE] = take(&left, idle(to) - idle(from));
    found.parts[PART_MAPPED] = take(&left, outside_malloc(one, to) - outside_malloc(one, from));
    found.parts[PART_TOUCHED] = left;
    return found;
}
