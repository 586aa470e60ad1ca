#include "judge/inventory/host_parts.h"

#include "judge/thresholds.h"

// No part is more than what the parts before it have left of the rise. So the surest comes first.
static int64_t take(int64_t *left, int64_t wanted) {
    int64_t taken = larger(0, smaller(wanted, *left));
    *left -= taken;
    return taken;
}

static int64_t beyond_heaps(const host_split *at, int64_t bytes) {
    return bytes - at->told.taken - (at->search.bytes - at->search.in_malloc);
}

// It shows as new mappings. An allocator that maps far ahead shows only once more is resident than
// malloc, Python and the libraries' own data can explain.
static int64_t mapped_between(const host_record *samples, const host_split *from,
                              const host_split *to) {
    int64_t before = larger(beyond_heaps(from, samples[from->sample].resident), MOST_CODE_BYTES);
    return larger(beyond_heaps(to, to->told.mapped) - beyond_heaps(from, from->told.mapped),
                  beyond_heaps(to, samples[to->sample].resident) - before);
}

// Room that tensors have used before is their cache, whether they are in it now or not.
static int64_t idle(const host_split *at) {
    return at->told.taken - at->told.in_use + at->told.tensors - at->told.most_tensors;
}

const host_split *host_last_split(const process *one) {
    static const host_split none = {.search.longest = ""};
    return one->host.splits.count ? &one->host.splits.items[one->host.splits.count - 1] : &none;
}

int64_t host_parts_native(const host_split *at) {
    return at->told.in_use - at->told.tensors - at->search.in_malloc;
}

host_shares host_parts_before(const process *one, size_t split) {
    if (split >= one->host.splits.count)
        return (host_shares){0};
    const host_split *to = &one->host.splits.items[split];
    const host_split *from = to - 1;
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
    found.parts[PART_COPIED] =
        take(&left, samples[to->sample].copied - samples[from->sample].copied);
    if (!to->told.taken) {
        found.parts[PART_UNSPLIT] += left;
        return found;
    }
    found.parts[PART_MALLOC] = take(&left, host_parts_native(to) - host_parts_native(from));
    found.parts[PART_IDLE] = take(&left, idle(to) - idle(from));
    found.parts[PART_MAPPED] = take(&left, mapped_between(samples, from, to));
    found.parts[PART_TOUCHED] = left;
    // Beside holders that have most of the rise, an allocator's slack is theirs, and goes with
    // them.
    if (2 * (double)named * found.scale >= (double)found.rise) {
        // Where it has mapped far ahead, its slack looks like first writes.
        int64_t touched = 2 * left <= named ? left : 0;
        found.scale +=
            (double)(found.parts[PART_IDLE] + found.parts[PART_MAPPED] + touched) / (double)named;
        found.parts[PART_IDLE] = found.parts[PART_MAPPED] = 0;
        found.parts[PART_TOUCHED] -= touched;
    }
    return found;
}
