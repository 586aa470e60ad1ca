#include "base/size.h"
#include "earlier/replayed.h"
#include "judge/findings/sections.h"
#include "judge/replay/workspaces.h"
#include "judge/thresholds.h"
#include "util/memory.h"

static void check_run_function(sweep *all) {
    const char *name = all->settings.run_function;
    ARRAY_EACH (one, all->processes) {
        if (*(*one)->header.run_function)
            name = (*one)->header.run_function;
        ARRAY_EACH (past, (*one)->runs)
            if (past->label->in_run_function)
                return;
    }
    if (name)
        sweep_add_blind_spot(
            all, true,
            "The run function '%s' never ran. Check its name; a library's function "
            "is named with its class or module, as in Trainer.train.",
            name);
}

// A process that reached its end has shown all that it does. Of any other, enough must have
// repeated.
static void check_enough_work(sweep *all) {
    bool saw_any = false;
    bool saw_enough = all->processes.count == 0;
    ARRAY_EACH (one, all->processes) {
        bool used_gpu = (*one)->seen[MEMORY_DEVICE] || (*one)->seen[MEMORY_PINNED];
        saw_any |= used_gpu || (*one)->seen[MEMORY_CPU];
        const member *listed = sweep_member(all, *one);
        bool ended_a_run =
            (*one)->ended.count > 0 || ((*one)->header.in_process_run && listed && listed->gone);
        saw_enough |=
            used_gpu == all->used_gpu && ((*one)->exited || (*one)->repeats || ended_a_run);
    }
    ARRAY_EACH (one, all->members.all) {
        saw_any |= one->holds;
        saw_enough |= one->holds && !one->has_journal;
    }
    if (!saw_any && all->processes.count > 0) // So the library was loaded.
        sweep_add_blind_spot(all, true,
                             "No allocation was seen. The program used no GPU, and no library "
                             "whose tensors gpuleak counts on the CPU.");
    else if (!saw_any)
        sweep_add_blind_spot(
            all, true,
            "No allocation was seen. Check that the program gets as far as using CUDA or "
            "PyTorch, and that LD_PRELOAD reaches it: a container, sudo or a "
            "remote launcher drops it.");
    else if (!saw_enough)
        sweep_add_blind_spot(
            all, true,
            all->report.still_running
                ? "The program is still running, and has done too little to tell."
                : "The program was cut short before it had done enough to tell whether its "
                  "memory grows. Let it run for longer.");
}

// What its first runs left might have been the start of a leak.
static void check_interrupted_sweep(sweep *all, const process *one) {
    int64_t carried = 0;
    for (memory_kind memory = 0; memory < MEMORY_KINDS; memory++)
        carried += sweep_counts(all, memory) ? one->carried[memory] : 0;
    if (!one->exited && one->ended.count < FEWEST_JUDGED_RUNS &&
        process_run_count(one) > one->ended.count && exceeds_tolerance(one, carried))
        sweep_add_blind_spot(
            all, true,
            "%s was carried into a run that has not ended, after too few runs to tell "
            "a leak from memory that is kept once. Let at least three runs end.",
            size_format(carried).text);
}

static void check_overlap(sweep *all, const process *one) {
    int64_t unowned = 0;
    ARRAY_EACH (index, one->unknown_run.groups) {
        const group *part = &one->groups.items[*index];
        const alloc_site *site = &one->sites.items[part->site];
        if (!role_is(site->role, SELF_EXPLAINED) && sweep_counts(all, site->memory))
            unowned += part->bytes;
    }
    if (one->exited && exceeds_tolerance(one, unowned))
        sweep_add_blind_spot(all, true,
                             "%s that is still live cannot be attributed: runs overlapped, and a "
                             "thread with no run of its own allocated it. Run them one at a time.",
                             size_format(unowned).text);
}

// Whether the reserve rose in several runs, the later half among them, while use did not.
static int64_t unexplained_growth(process *one, int kind) {
    int rises = 0;
    int64_t reserve[2] = {0};
    int64_t peak[2] = {0};
    for (size_t i = 0; i < one->ended.count; i++) {
        const run_history *past = process_run(one, one->ended.items[i]);
        bool later = i >= (one->ended.count + 1) / 2;
        int64_t use = kind == MEMORY_PINNED ? 0 : past->device_peak;
        rises += i > 0 && past->reserve[kind] > larger(reserve[0], reserve[1]) &&
                 !exceeds_tolerance(one, use - larger(peak[0], peak[1]));
        reserve[later] = larger(reserve[later], past->reserve[kind]);
        peak[later] = larger(peak[later], use);
    }
    return rises >= FEWEST_JUDGED_RUNS && !exceeds_tolerance(one, peak[1] - peak[0])
               ? reserve[1] - reserve[0]
               : 0;
}

// The same along the work, whatever its runs. The most that has been in use explains the reserve
// if it keeps rising too, or has risen enough in the later half by more than idle pools.
static bool piles_up(const process *one, const gauge *device) {
    size_t count = device->checkpoints.count;
    SCOPED trend_point *reserve = memory_new(count, sizeof *reserve);
    SCOPED trend_point *need = memory_new(count, sizeof *need);
    size_t half = 0;
    for (size_t i = 0; i < count; i++) {
        const moment *at = &device->checkpoints.items[i];
        int64_t work = at->clocks[ON_WORK];
        reserve[i] = (trend_point){work, at->pile};
        // A peak from before there was a pool would hide how its use rises.
        need[i] = (trend_point){work, i && at[-1].pile ? larger(at->peak, need[i - 1].bytes) : 0};
        half = work <= gauge_latest(device).clocks[ON_WORK] / 2 ? i : half;
    }
    return trend_of(reserve, count, one->settings->tolerance).kind == TREND_RISING &&
           trend_of(need, count, one->settings->tolerance).kind != TREND_RISING &&
           (reserve[count - 1].bytes - reserve[half].bytes) / POOL_SLACK_FACTOR >
               need[count - 1].bytes - need[half].bytes - device->in_use[BOOKS_HELD];
}

static void check_reserve(sweep *all, process *one) {
    bool has_books = !earlier_lacks_books(one);
    bool sees_pools = has_books && one->header.python;
    bool has_pile = exceeds_tolerance(one, unexplained_growth(one, RESERVE_THAT_PILES_UP));
    ARRAY_EACH (device, one->gauges)
        has_pile |= piles_up(one, device);
    if (has_pile)
        sweep_add_blind_spot(all, true,
                             "RMM's pools, or a pluggable allocator, kept taking more of the GPU "
                             "while what is in use did not grow. Make one pool, before the work "
                             "begins, and check that it frees or reuses what it gets back.");
    else if (!sees_pools && exceeds_tolerance(one, unexplained_growth(one, MEMORY_DEVICE)))
        sweep_add_blind_spot(all, false,
                             "The allocator's reserve on the GPU kept growing while tensors did "
                             "not, as when CUDA graphs or their pools are kept. gpuleak cannot "
                             "see what holds reserve: delete old graphs, and compare "
                             "reserve_bytes in report.json.");
    if (exceeds_tolerance(one, unexplained_growth(one, MEMORY_PINNED)))
        sweep_add_blind_spot(all, false,
                             "The pool of pinned memory kept growing. That is normal when "
                             "batches grow; otherwise look for pinned tensors that are kept.");
    if (!has_books && exceeds_tolerance(one, one->reserve[MEMORY_PINNED]))
        sweep_add_blind_spot(all, false,
                             "Pinned tensors come from a pool that is watched only as a whole, "
                             "so none of them is accused.");
}

static void check_cubs_cache(sweep *all, const process *one) {
    if (exceeds_tolerance(one, workspace_cubs_cache_bytes(one)))
        sweep_add_blind_spot(all, false,
                             "CUB's caching allocator keeps blocks that gpuleak cannot see into. "
                             "Up to two of each size from each stack were taken for its cache, and "
                             "any more were judged.");
}

static void check_watch(sweep *all, const roster_header *roster) {
    identity first = identity_parse(roster->record.first);
    if (*roster->undecided)
        sweep_add_blind_spot(all, true, "%s", roster->undecided);
    if (first.host != identity_host(roster->record.host))
        sweep_add_blind_spot(all, false,
                             "Orphans were not looked for on other machines than the first "
                             "process's. Start gpuleak on each node, with the same GPULEAK_SWEEP.");
}

static void check_roster(sweep *all, const process *one) {
    if (one->header.in_process_run && !sweep_member(all, one))
        sweep_add_blind_spot(all, true,
                             "Records were lost: a process that was a run is in no roster, so its "
                             "outcome and its orphans are unknown. Keep the .roster files with "
                             "the journals.");
}

// The journal of a process that still runs may be newer than the listing of the folder.
static void check_journal(sweep *all, const member *one) {
    if (one->has_journal && one->gone && !sweep_place(all, one)->journal)
        sweep_add_blind_spot(all, true,
                             "Records were lost: a process's journal is missing or cannot be "
                             "read. Keep all of a sweep's files together, or run it again.");
}

void coverage_check(sweep *all) {
    check_run_function(all);
    check_enough_work(all);
    ARRAY_EACH (one, all->processes) {
        check_interrupted_sweep(all, *one);
        check_overlap(all, *one);
        check_reserve(all, *one);
        check_cubs_cache(all, *one);
        check_roster(all, *one);
    }
    ARRAY_EACH (one, all->members.all)
        check_journal(all, one);
    ARRAY_EACH (roster, all->members.rosters)
        check_watch(all, *roster);
}
