#include "judge/inventory/causes.h"

#include "base/hash.h"
#include "judge/replay/stacks.h"

static cause identify(const inventory *table, size_t index, size_t holder) {
    process *one = table->owner;
    const alloc_site *site = &one->sites.items[index];
    const holder_record *keeper = holder == NO_INDEX ? NULL : &one->holders.items[holder];
    cause found = {.table = table,
                   .owner = one,
                   .key = hash_word(HASH_SEED, site->memory),
                   .main_site = index,
                   .workspace = workspace_at(one, index)};
    if (found.workspace) {
        found.by = BY_WORKSPACE;
        found.key = hash_text(found.key, found.workspace->name);
    } else if (keeper && !keeper->unexplained) {
        found.by = BY_HOLDER;
        found.keeper = keeper;
        found.key = hash_text(found.key + keeper->garbage, keeper->key);
    } else {
        found.by = keeper || !one->header.python ? BY_NATIVE_STACK : BY_UNSEARCHED_STACK;
        found.key =
            hash_word(hash_word(found.key, stacks_identity(one, index)), (uint64_t)site->device);
    }
    found.key = hash_word(found.key, found.by);
    return found;
}

cause *causes_claim(inventory *table, size_t site, size_t holder, bool apart) {
    cause fresh = identify(table, site, holder);
    fresh.repeats = !apart || cause_site(&fresh)->repeats;
    size_t index = index_map_claim(&table->by_key, fresh.key + fresh.repeats, table->causes.count);
    if (index == table->causes.count)
        *ARENA_APPEND(table->kept, table->causes) = fresh;
    return &table->causes.items[index];
}

bool causes_is_in_use(const process *one, size_t site, size_t holder) {
    return role_is(one->sites.items[site].role, MAYBE_IDLE)
               ? holder != NO_INDEX && !one->holders.items[holder].unexplained
               : !workspace_is_cubs_cache(one, site);
}

int64_t *slices_add_up(const inventory *table, slice_list slices, bool counts) {
    size_t length = table->moments.count;
    int64_t *series = memory_new(length + 1, sizeof *series);
    ARRAY_EACH (cut, slices) {
        series[cut->from] += counts ? cut->count : cut->bytes;
        series[cut->to] -= counts ? cut->count : cut->bytes;
    }
    for (size_t i = 1; i < length; i++)
        series[i] += series[i - 1];
    return series;
}
