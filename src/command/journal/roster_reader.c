#include "journal/roster_reader.h"

#include <signal.h>

#include "base/numbers.h"
#include "report/fingerprint.h"

roster_header *roster_latest(const roster_contents *set) {
    return set->rosters.count ? set->rosters.items[set->rosters.count - 1] : NULL;
}

member *roster_find(const roster_contents *set, identity who) {
    size_t index = index_map_find(&set->by_identity, identity_key(who));
    return index == NO_INDEX ? NULL : &set->all.items[index];
}

static size_t claim(roster_contents *set, identity who, int64_t time_us) {
    size_t index = index_map_claim(&set->by_identity, identity_key(who), set->all.count);
    if (index == set->all.count)
        *ARENA_APPEND(set->by_identity.owner, set->all) = (member){.who = who,
                                                                   .roster = roster_latest(set),
                                                                   .run = NO_INDEX,
                                                                   .parent = NO_INDEX,
                                                                   .joined_us = time_us};
    return index;
}

static member *leader_of_worker(const roster_contents *set, const member *one) {
    member *leader = one->run == NO_INDEX ? NULL : &set->all.items[one->run];
    return leader != one && one->holds ? leader : NULL;
}

static void on_holds(roster_contents *set, member *one, holds_record told) {
    bool is_new = !one->holds;
    one->holds = true;
    one->used_gpu |= told.gpu;
    set->used_gpu |= one->used_gpu;
    int64_t *peak = told.gpu ? &one->gpu_peak : &one->cpu_peak;
    *peak = larger(*peak, told.bytes);
    if (is_new && leader_of_worker(set, one))
        leader_of_worker(set, one)->workers++;
    ARRAY_EACH (name, told.ancestors) {
        const member *ancestor = roster_find(set, identity_parse(*name));
        if (one->parent == NO_INDEX && ancestor && ancestor != one && ancestor->holds)
            one->parent = (size_t)(ancestor - set->all.items);
    }
}

static void on_left(roster_contents *set, member *one, const left_record *told) {
    one->exit_code = (int)(told->exit_code & 0xff);
    one->cpu_peak = larger(one->cpu_peak, told->cpu_peak);
    one->gpu_peak = larger(one->gpu_peak, told->gpu_peak);
    member *leader = leader_of_worker(set, one);
    if (leader && !leader->gone && !one->left) {
        leader->workers_left++;
        leader->worker_exit_code = one->exit_code ? one->exit_code : leader->worker_exit_code;
    }
    one->left = true;
}

static void apply(roster_contents *set, member *one, const record *entry, arena *kept) {
    record_type type = entry->type;
    if (type == record_type_run && !one->label)
        one->label = arena_copy(kept, &entry->run, 1, sizeof entry->run);
    if (type == record_type_params && one->label) {
        one->has_params = true;
        one->params = entry->params.params;
    }
    if (type == record_type_holds)
        on_holds(set, one, entry->holds);
    if (type == record_type_forks)
        on_holds(set, one, (holds_record){.gpu = entry->forks.gpu});
    if (type == record_type_left)
        on_left(set, one, &entry->left);
    if (type == record_type_orphan)
        one->orphan = arena_copy(kept, &entry->orphan, 1, sizeof entry->orphan);
    one->has_journal |= type == record_type_joined;
    one->forks |= type == record_type_forks;
    one->gone |= type == record_type_gone;
}

bool roster_take(roster_contents *set, const record *entry, arena *kept) {
    set->by_identity.owner = set->warned.owner = kept;
    if (entry->type == record_type_process)
        *ARENA_APPEND(kept, set->rosters) =
            arena_copy(kept, &(roster_header){entry->process, false, ""}, 1, sizeof(roster_header));
    roster_header *header = roster_latest(set);
    if (header && entry->type == record_type_reported) {
        header->reported = true;
        header->undecided = entry->reported.undecided;
    }
    uint64_t warned_of = 0;
    if (entry->type == record_type_warned &&
        fingerprint_parse(entry->warned.fingerprint, &warned_of))
        index_map_claim(&set->warned, warned_of, 0);
    if (!header || !record_is_about_process(entry->type))
        return header;
    identity who = identity_parse(entry->about.who);
    identity run = identity_parse(entry->about.run);
    if (!who.pid)
        return false;
    size_t run_index = run.pid ? claim(set, run, entry->about.time_us) : NO_INDEX;
    size_t index = claim(set, who, entry->about.time_us);
    if (run.pid)
        set->all.items[index].run = set->all.items[run_index].run = run_index;
    apply(set, &set->all.items[index], entry, kept);
    return true;
}

member *roster_run_of(const roster_contents *set, const member *one) {
    if (one->run != NO_INDEX)
        return &set->all.items[one->run];
    if (!one->roster->record.run_per_process || !one->holds || one->used_gpu != set->used_gpu)
        return NULL;
    // Without a GPU nothing tells a run from its data loader's workers, so the topmost is the run.
    // The steps are counted because a damaged roster may hold a loop.
    size_t index = (size_t)(one - set->all.items);
    for (int steps = 0; steps < 64 && !set->used_gpu && set->all.items[index].parent != NO_INDEX;
         steps++)
        index = set->all.items[index].parent;
    return &set->all.items[index];
}

run_status roster_outcome(const member *one) {
    // A static program, which no preload enters, is judged by the processes that it ran.
    bool by_workers = !one->holds && one->workers > 0 && one->workers_left == one->workers;
    if (!one->left && !by_workers)
        return STATUS_KILLED;
    int code = one->left ? one->exit_code : one->worker_exit_code;
    // How a shell says that its command was killed.
    if (code == 128 + SIGKILL || code == 128 + SIGTERM)
        return STATUS_KILLED;
    return code ? STATUS_FAILED : STATUS_FINISHED;
}
