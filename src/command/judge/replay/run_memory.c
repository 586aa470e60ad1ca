#include "judge/replay/run_memory.h"

const label_record NO_LABEL = {.tool = "", .id = "", .name = "", .team = ""};

static uint64_t group_key(size_t number, size_t site) {
    return (uint64_t)number << 32 | site;
}

static void list_survivors(process *one, run_history *ended) {
    LIST_RESERVE(one->kept, ended->outlived, ended->groups.count);
    ARRAY_EACH (index, ended->groups) {
        const group *part = &one->groups.items[*index];
        if (part->bytes > 0 && !role_is(one->sites.items[part->site].role, MAYBE_IDLE))
            LIST_ADD(ended->outlived) = (survivor){part->site, part->count, part->bytes};
    }
}

static void settle_soft_ends(process *one) {
    ARRAY_EACH (number, one->softly_ended)
        list_survivors(one, process_run(one, *number));
    one->softly_ended.count = 0;
}

void run_memory_start(process *one) {
    for (int i = 0; i < 2; i++)
        ARENA_APPEND(one->kept, one->runs)->label = &NO_LABEL;
    one->unknown_run.label = &NO_LABEL;
}

void run_memory_begin_run(process *one, int64_t time_us) {
    settle_soft_ends(one);
    run_history *begun = &one->runs.items[one->runs.count - 1];
    begun->started_us = time_us;
    begun->ended_before = (uint32_t)one->ended.count;
    ARENA_APPEND(one->kept, one->runs)->label = &NO_LABEL;
}

void run_memory_end_run(process *one, size_t number, bool soft) {
    run_history *ended = process_run(one, number);
    ended->ended = true;
    ended->place = (uint32_t)one->ended.count;
    one->uncounted.count = 0;
    for (int kind = 0; kind < RESERVE_KINDS; kind++)
        ended->reserve[kind] = one->reserve[kind];
    *ARENA_APPEND(one->kept, one->ended) = number;
    if (soft)
        *ARENA_APPEND(one->kept, one->softly_ended) = number;
    else
        list_survivors(one, ended);
}

static bool is_counted(const process *one, const run_history *past) {
    return past->ended && past->place < one->counted;
}

// Whether the run's memory has been there at more than one count.
static bool has_lasted(const process *one, const run_history *past) {
    return past->ended && past->place + 1 < one->counted;
}

// For memory that no search has met. One line may fill both a variable, which the next run rebinds,
// and a collection.
static size_t guess_holder(const process *one, size_t site, bool lasted) {
    const size_t *seen = one->sites.items[site].last_holders;
    return seen[lasted] != NO_INDEX ? seen[lasted] : seen[!lasted];
}

static void add_slice(process *one, const group *part, share cut, bool is_freed) {
    const run_history *past = process_run(one, part->run);
    if (cut.bytes <= 0 || !past->ended)
        return;
    slice_list *list = is_counted(one, past) ? &one->slices : &one->uncounted;
    *ARENA_APPEND(one->kept, *list) = (slice){
        .run = part->run,
        .site = part->site,
        .holder = cut.holder,
        .bytes = cut.bytes,
        .from = past->place,
        .to = is_counted(one, past) ? one->counted : (uint32_t)one->ended.count,
        .runs_ended = is_freed ? (uint32_t)one->ended.count : STILL_LIVE,
        .carried_as_garbage = cut.carried_as_garbage,
    };
}

// The journal does not say which of a group's allocations was freed. A share of exactly that size
// is the likeliest, and then garbage.
static share *likeliest_freed(const process *one, share_list *shares, int64_t bytes) {
    share *best = NULL;
    int best_score = -1;
    ARRAY_EACH (candidate, *shares) {
        int score = 2 * (candidate->bytes == bytes) + one->holders.items[candidate->holder].garbage;
        if (candidate->bytes > 0 && score > best_score) {
            best = candidate;
            best_score = score;
        }
    }
    return best;
}

static int64_t take_from(share *source, int64_t bytes) {
    int64_t taken = smaller(source->bytes, bytes);
    source->bytes -= taken;
    return taken;
}

// Records that these bytes will be in no later count.
static void retire(process *one, group *part, int64_t bytes, bool is_freed) {
    for (share *source; bytes > 0 && (source = likeliest_freed(one, &part->shares, bytes));) {
        share cut = *source;
        cut.bytes = take_from(source, bytes);
        add_slice(one, part, cut, is_freed);
        bytes -= cut.bytes;
    }
    size_t holder = guess_holder(one, part->site, has_lasted(one, process_run(one, part->run)));
    add_slice(one, part, (share){part->site, holder, .bytes = bytes}, is_freed);
}

void run_memory_change(process *one, size_t number, size_t site, int64_t count, int64_t bytes) {
    const alloc_site *place = &one->sites.items[site];
    if (role_is(place->role, POOL_BACKING)) {
        one->reserve[place->memory] += bytes;
        one->reserve[RESERVE_THAT_PILES_UP] += place->may_pile_up ? bytes : 0;
        return;
    }
    if (role_is(place->role, CUDA_OBJECT))
        return;

    run_history *owner = process_run(one, number);
    size_t index = index_map_claim(&one->group_by_key, group_key(number, site), one->groups.count);
    if (index == one->groups.count) {
        *ARENA_APPEND(one->kept, one->groups) =
            (group){.run = (uint32_t)number, .site = (uint32_t)site};
        *ARENA_APPEND(one->kept, owner->groups) = index;
    }
    group *part = &one->groups.items[index];
    int64_t freed = smaller(-bytes, part->bytes);
    retire(one, part, freed, true);
    for (share *source; freed > 0 && (source = likeliest_freed(one, &part->pending, freed));)
        freed -= take_from(source, freed);

    part->count += count;
    part->bytes += bytes;
    if (role_is(place->role, MAYBE_IDLE))
        return;
    owner->live[place->memory] += bytes;
    if (is_counted(one, owner))
        one->carried[place->memory] += bytes;
}

void run_memory_begin_search(process *one) {
    ARRAY_EACH (index, one->searched)
        one->groups.items[*index].pending.count = 0;
    one->searched.count = 0;
}

void run_memory_add_share(process *one, size_t number, share part) {
    enum { MOST_SHARES = 64 }; // Keeps each free cheap. The rest go to the site's usual holder.
    size_t index = index_map_find(&one->group_by_key, group_key(number, part.site));
    if (index == NO_INDEX)
        return;
    share_list *pending = &one->groups.items[index].pending;
    if (pending->count == 0)
        *ARENA_APPEND(one->kept, one->searched) = index;
    if (pending->count < MOST_SHARES)
        *ARENA_APPEND(one->kept, *pending) = part;
}

static void adopt_pending_shares(process *one, bool at_exit) {
    ARRAY_EACH (index, one->searched) {
        group *part = &one->groups.items[*index];
        // Nobody holds a cache's idle blocks, and at the end those are what main() has dropped.
        bool is_idle = role_is(one->sites.items[part->site].role, MAYBE_IDLE) &&
                       one->holders.items[part->pending.items->holder].unexplained;
        if (is_idle && at_exit)
            continue;
        part->shares.count = 0;
        int64_t most = is_idle ? INT64_MAX : 0;
        bool lasted = has_lasted(one, process_run(one, part->run));
        ARRAY_EACH (found, part->pending) {
            if (found->bytes <= 0)
                continue;
            found->carried_as_garbage = !at_exit && one->holders.items[found->holder].garbage;
            *ARENA_APPEND(one->kept, part->shares) = *found;
            if (found->bytes > most)
                one->sites.items[part->site].last_holders[lasted] = found->holder;
            most = larger(most, found->bytes);
        }
    }
    run_memory_begin_search(one);
}

static void count_runs(process *one, uint32_t ended_before, bool at_exit) {
    for (; one->counted < ended_before; one->counted++) {
        const run_history *earlier = process_run(one, one->ended.items[one->counted]);
        for (memory_kind memory = 0; memory < MEMORY_KINDS; memory++)
            one->carried[memory] += earlier->live[memory];
    }
    adopt_pending_shares(one, at_exit);
}

void run_memory_carry(process *one, run_history *current) {
    if (current->ended_before == 0 || current->has_carried)
        return;
    current->has_carried = true;
    count_runs(one, current->ended_before, false);
    one->carried_runs = one->counted;
    for (memory_kind memory = 0; memory < MEMORY_KINDS; memory++)
        current->carried[memory] = one->carried[memory];
}

// At the end only what is reachable counts, and not the exception that is ending the program.
static void retire_what_nobody_keeps(process *one) {
    ARRAY_EACH (index, one->searched) {
        group *part = &one->groups.items[*index];
        ARRAY_EACH (found, part->pending) {
            const holder_record *keeper = &one->holders.items[found->holder];
            if (!keeper->garbage && !keeper->last_traceback)
                continue;
            int64_t bytes = take_from(found, part->bytes);
            retire(one, part, bytes, true);
            part->bytes -= bytes;
        }
    }
}

void run_memory_exit(process *one) {
    settle_soft_ends(one);
    retire_what_nobody_keeps(one);
    count_runs(one, (uint32_t)one->ended.count, true);
}

static void guess_holders(const process *one, slice_list *slices) {
    ARRAY_EACH (cut, *slices)
        if (cut->holder == NO_INDEX)
            cut->holder = guess_holder(one, cut->site, cut->to - cut->from > 1);
}

void run_memory_finish(process *one) {
    ARRAY_EACH (part, one->groups)
        retire(one, part, part->bytes, false);
    guess_holders(one, &one->slices);
    guess_holders(one, &one->uncounted);
}
