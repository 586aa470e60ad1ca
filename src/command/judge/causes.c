#include "judge/causes.h"

#include <stdlib.h>

#include "base/hash.h"
#include "judge/stacks.h"

static cause identify(cause_set *set, size_t index, size_t holder) {
    process *one = set->owner;
    const alloc_site *site = &one->sites.items[index];
    const holder_record *keeper = holder == NO_INDEX ? NULL : &one->holders.items[holder];
    cause found = {.owner = one, .key = hash_word(HASH_SEED, site->memory), .main_site = index};
    found.workspace = workspace_at(one, index);
    if (found.workspace) {
        found.by = BY_WORKSPACE;
        found.key = hash_text(found.key, found.workspace->name);
    } else if (keeper && !keeper->unexplained) {
        found.by = BY_HOLDER;
        found.keeper = keeper;
        found.key = hash_text(found.key + keeper->garbage, keeper->key);
    } else {
        if (!set->stacks)
            set->stacks = memory_new(one->sites.count, sizeof *set->stacks);
        if (!set->stacks[index])
            set->stacks[index] = stacks_identity(one, index);
        found.by = keeper || !one->header.python ? BY_NATIVE_STACK : BY_UNSEARCHED_STACK;
        found.key = hash_word(hash_word(found.key, set->stacks[index]), (uint64_t)site->device);
    }
    found.key = hash_word(found.key, found.by);
    return found;
}

cause *causes_claim(cause_set *set, size_t site, size_t holder) {
    cause fresh = identify(set, site, holder);
    size_t index = index_map_claim(&set->by_key, fresh.key, set->causes.count);
    if (index == set->causes.count)
        *ARRAY_APPEND(set->causes) = fresh;
    return &set->causes.items[index];
}

bool causes_is_in_use(const process *one, size_t site, size_t holder) {
    return one->sites.items[site].role != ROLE_SLOT ||
           (holder != NO_INDEX && !one->holders.items[holder].unexplained);
}

cause_list causes_finish(cause_set *set) {
    index_map_free(&set->by_key);
    free(set->stacks);
    return set->causes;
}

void causes_free(cause *subject) {
    free(subject->slices.items);
    free(subject->sites.items);
    free(subject->pieces.items);
}
