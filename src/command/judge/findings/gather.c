#include "judge/findings/gather.h"

#include "base/hash.h"

typedef struct {
    sweep *all;
    index_map by_key;
    index_map launches; // How many of each rank there have been.
} gathering;

DEFINE_ORDER(by_process_start, process *, COMPARE((*a)->header.time_us, (*b)->header.time_us))

DEFINE_ORDER(by_start, sweep_run,
             COMPARE(a->started_us, b->started_us) ?: COMPARE(a->order, b->order))

// Valid until the next call.
static sweep_run *claim(gathering *work, uint64_t key, int64_t started_us) {
    sweep *all = work->all;
    size_t index = index_map_claim(&work->by_key, key, all->runs.count);
    if (index == all->runs.count) {
        sweep_run fresh = {
            .started_us = started_us, .order = index, .parent = NO_INDEX, .label = &NO_LABEL};
        *ARENA_APPEND(all->kept, all->runs) = fresh;
    }
    return &all->runs.items[index];
}

// Returns the run's place in the unsorted list.
static size_t claim_process_run(gathering *work, const member *leader, uint64_t key) {
    member_place *place = sweep_place(work->all, leader);
    if (place->sweep_index == NO_INDEX) {
        sweep_run *whole = claim(work, key, leader->joined_us);
        *ARENA_APPEND(work->all->kept, whole->leaders) = leader;
        place->sweep_index = whole->order;
    }
    return place->sweep_index;
}

// The same for the ranks of one launch. A job's name may be used again, by a restart or the next
// launch: the second process of a rank joins the second ones.
static uint64_t team_of(gathering *work, const process *one, const member *leader, size_t index) {
    const char *named = process_run_count(one) ? one->runs.items[1].label->team : "";
    if (one->rank < 0)
        return *named ? hash_text(HASH_SEED, named) : hash_word(HASH_SEED, index);
    uint64_t job = hash_text(hash_text(HASH_SEED, one->header.job), one->header.port);
    if (leader && leader->label)
        job = hash_word(job, identity_key(leader->who));
    return hash_word(job, index_map_tally(&work->launches, hash_word(job, (uint64_t)one->rank)));
}

static bool are_same(pair_list some, pair_list others) {
    size_t shared = 0;
    ARRAY_EACH (one, some)
        ARRAY_EACH (other, others)
            shared += strcmp(one->name, other->name) == 0 && strcmp(one->json, other->json) == 0;
    return shared == some.count && shared == others.count;
}

// Slurm numbers its tasks whether they are ranks or agents that each do their own runs.
static bool is_another_run(const label_record *label, const label_record *other) {
    return *label->id && *other->id && strcmp(label->id, other->id) != 0 &&
           label->params.count > 0 && !are_same(label->params, other->params);
}

// Often only rank 0 talks to the sweep tool.
static void add_part(sweep_run *merged, process *one, size_t number) {
    const label_record *label = process_run(one, number)->label;
    *ARENA_APPEND(one->kept, merged->parts) = (run_part){one, number};
    if (merged->label == &NO_LABEL || (!*merged->label->id && *label->id))
        merged->label = label;
}

// Ranks go through their runs in step, so a rank's Nth run is every rank's.
static void gather_process(gathering *work, process *one, size_t index) {
    sweep *all = work->all;
    const member *self = sweep_member(all, one);
    const member *leader = self ? roster_run_of(&all->members, self) : NULL;
    if (self)
        sweep_place(all, self)->journal = one;
    if (process_run_count(one) == 0 && !(leader && leader == self && !leader->label))
        return;
    uint64_t team = team_of(work, one, leader, index);
    size_t whole = NO_INDEX;
    if (leader)
        whole = claim_process_run(
            work, leader, leader == self && !leader->label ? team : identity_key(leader->who));
    if (leader && process_run_count(one) == 1) {
        add_part(&all->runs.items[whole], one, 1);
        return;
    }
    for (size_t number = 1; number <= process_run_count(one); number++) {
        const run_history *past = process_run(one, number);
        sweep_run *merged = claim(work, hash_word(team, number), past->started_us);
        if (is_another_run(merged->label, past->label))
            merged = claim(work, hash_word(hash_word(team, number), index), past->started_us);
        merged->parent = whole;
        add_part(merged, one, number);
    }
}

static void sort_runs(sweep *all) {
    ARRAY_SORT(all->runs, by_start);
    SCOPED size_t *moved_to = memory_new(all->runs.count, sizeof *moved_to);
    for (size_t index = 0; index < all->runs.count; index++)
        moved_to[all->runs.items[index].order] = index;
    ARRAY_EACH (merged, all->runs) {
        if (merged->parent != NO_INDEX)
            merged->parent = moved_to[merged->parent];
        ARRAY_EACH (part, merged->parts)
            process_run(part->owner, part->run)->sweep_index = moved_to[merged->order];
        ARRAY_EACH (leader, merged->leaders)
            sweep_place(all, *leader)->sweep_index = moved_to[merged->order];
    }
}

void gather_runs(sweep *all) {
    gathering work = {all, .by_key.owner = all->kept, .launches.owner = all->kept};
    all->places = arena_new(all->kept, all->members.all.count, sizeof *all->places);
    ARRAY_EACH (one, all->members.all)
        sweep_place(all, one)->sweep_index = NO_INDEX;
    ARRAY_SORT(all->processes, by_process_start);
    for (size_t index = 0; index < all->processes.count; index++)
        gather_process(&work, all->processes.items[index], index);
    ARRAY_EACH (one, all->members.all)
        if (roster_run_of(&all->members, one) == one)
            claim_process_run(&work, one, identity_key(one->who));
    sort_runs(all);
    ARRAY_EACH (one, all->processes) {
        const member *self = sweep_member(all, *one);
        (*one)->whole_run = self ? gather_run_of(all, self) : NO_INDEX;
    }
}

size_t gather_run_of(const sweep *all, const member *one) {
    const member *leader = roster_run_of(&all->members, one);
    return leader ? sweep_place(all, leader)->sweep_index : NO_INDEX;
}
