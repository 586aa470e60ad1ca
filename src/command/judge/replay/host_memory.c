#include "judge/replay/host_memory.h"

static bool are_sizes(const int64_t *sizes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (sizes[i] < -(INT64_C(1) << 48) || sizes[i] > INT64_C(1) << 48)
            return false;
    return true;
}
#define ARE_SIZES(...) \
    are_sizes((const int64_t[]){__VA_ARGS__}, sizeof(int64_t[]){__VA_ARGS__} / sizeof(int64_t))

static bool take_sample(process *one, const host_record *told) {
    if (!ARE_SIZES(told->bytes, told->resident, told->copied, told->room))
        return false;
    host_record *copy = ARENA_APPEND(one->kept, one->host.samples);
    *copy = *told;
    copy->busy.items = arena_copy(one->kept, told->busy.items, told->busy.count, sizeof(int64_t));
    return true;
}

// It is of the sample before it.
static bool take_split(process *one, const host_split_record *told) {
    if (!one->host.samples.count ||
        !ARE_SIZES(told->in_use, told->taken, told->tensors, told->most_tensors, told->mapped))
        return false;
    *(told->at_exit ? &one->host.at_exit : ARENA_APPEND(one->kept, one->host.splits)) =
        (host_split){one->host.samples.count - 1, *told, .search.longest = ""};
    return true;
}

static bool take_search(process *one, const host_search_record *told) {
    bool is_sound = one->host.splits.count && ARE_SIZES(told->bytes, told->in_malloc);
    ARRAY_EACH (holder, told->holders)
        is_sound &= holder->growth >= 0 && ARE_SIZES(holder->bytes, holder->growth);
    if (!is_sound)
        return false;
    host_split *latest = one->host.at_exit.told.at_exit
                             ? &one->host.at_exit
                             : &one->host.splits.items[one->host.splits.count - 1];
    latest->search = *told;
    return latest->searched = true;
}

bool host_memory_take(process *one, const record *entry) {
    return entry->type == record_type_host         ? take_sample(one, &entry->host)
           : entry->type == record_type_host_split ? take_split(one, &entry->host_split)
                                                   : take_search(one, &entry->host_search);
}
