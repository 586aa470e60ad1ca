#include "judge/verdicts/objects.h"

#include "base/hash.h"
#include "judge/replay/stacks.h"
#include "judge/thresholds.h"

enum { LARGEST_KERNEL = 2 << 20 };

// By half of the bytes, about half of the objects must have come.
static const double MOST_LEAD = 0.35;

// `typical` ranks them, and more than `most` for each is not theirs.
static const struct {
    workspace_kind kind;
    int64_t typical;
    int64_t most;
} objects[ROLE_COUNT] = {
    [ROLE_STREAM] = {{"CUDA streams", HOLDER_STREAMS}, 1, 2 << 20},
    [ROLE_GRAPH] = {{"CUDA graphs", HOLDER_GRAPHS}, 1, 256 << 20},
    [ROLE_MODULE] = {{"CUDA modules", HOLDER_MODULES}, 4, INT64_C(1) << 36},
    [ROLE_POOL] = {{"CUDA memory pools", HOLDER_POOLS}, 64, INT64_C(1) << 36},
    [ROLE_CONTEXT] = {{"CUDA contexts", HOLDER_CONTEXTS}, 512, INT64_C(1) << 31},
};
static const workspace_kind kernels = {"a library's kernels", HOLDER_KERNELS};

// How many more the site has at this moment than as the rise began.
static int64_t added_by(const cause *subject, const alloc_site *site, size_t index) {
    int64_t counts[2] = {0};
    ARRAY_EACH (change, site->counts) {
        if ((size_t)change->at <= cause_moment(subject, subject->rise.first)->entry)
            counts[0] = change->bytes;
        if ((size_t)change->at <= cause_moment(subject, index)->entry)
            counts[1] = change->bytes;
    }
    return counts[1] - counts[0];
}

// The site whose objects piled up as the bytes did, and could take that much. Else NO_INDEX.
static size_t likeliest_objects(const cause *subject, const int64_t *bytes) {
    const gauge *device = subject->table->total;
    const alloc_site *sites = subject->owner->sites.items;
    rise span = subject->rise;
    int64_t growth = larger(bytes[span.end] - bytes[span.first], 1);
    double bytes_by_middle = (double)(bytes[span.middle] - bytes[span.first]) / (double)growth;
    int64_t in_pools = device->books.items[cause_moment(subject, span.end)->entry].told.in_pools;
    int64_t of_role[ROLE_COUNT] = {0};
    ARRAY_EACH (index, device->object_sites)
        of_role[sites[*index].role] += added_by(subject, &sites[*index], span.end);
    size_t best = NO_INDEX;
    int64_t best_weight = 0;
    ARRAY_EACH (index, device->object_sites) {
        const alloc_site *site = &sites[*index];
        int64_t added = added_by(subject, site, span.end);
        bool is_stream_pool = site->role == ROLE_STREAM && site->part == BOOKS_LIBRARIES;
        int64_t most = site->part == BOOKS_LIBRARIES ? LARGEST_KERNEL : objects[site->role].most;
        if (is_stream_pool || added < FEWEST_REPEATS || of_role[site->role] < growth / most ||
            (site->role == ROLE_POOL && in_pools < growth / 2))
            continue;
        double lead =
            (double)added_by(subject, site, span.middle) / (double)added - bytes_by_middle;
        if (lead > -MOST_LEAD && lead < MOST_LEAD &&
            added * objects[site->role].typical > best_weight) {
            best = *index;
            best_weight = added * objects[site->role].typical;
        }
    }
    return best;
}

void objects_explain(cause *subject, const int64_t *bytes) {
    size_t site = likeliest_objects(subject, bytes);
    if (site == NO_INDEX)
        return;
    subject->main_site = site;
    subject->workspace = cause_site(subject)->part == BOOKS_LIBRARIES
                             ? &kernels
                             : &objects[cause_site(subject)->role].kind;
    subject->key = hash_word(hash_text(subject->key, subject->workspace->name),
                             stacks_identity(subject->owner, site));
}
