#include "base/hash.h"
#include "journal/decode.h"
#include "judge/findings/gather.h"
#include "judge/findings/sections.h"
#include "judge/replay/stacks.h"

static run_status worse(run_status a, run_status b) {
    return a > b ? a : b;
}

static run_status status_of(const sweep *all, const sweep_run *merged) {
    run_status of_leaders = STATUS_FINISHED;
    ARRAY_EACH (entry, merged->leaders) {
        const member *leader = *entry;
        bool running =
            !leader->left && !leader->gone && sweep_is_running(all, leader->who, leader->roster);
        of_leaders = worse(of_leaders, running ? STATUS_RUNNING : roster_outcome(leader));
    }
    if (of_leaders != STATUS_FINISHED)
        return of_leaders;
    run_status of_parts = STATUS_FINISHED;
    ARRAY_EACH (part, merged->parts) {
        const run_history *past = process_run(part->owner, part->run);
        run_status status = past->failed ? STATUS_FAILED : STATUS_FINISHED;
        if (!past->ended)
            status = part->owner->ending == ENDING_NOT_YET ? STATUS_RUNNING : STATUS_KILLED;
        // What still runs once the run's own process has finished is an orphan.
        if (status != STATUS_RUNNING || merged->leaders.count == 0)
            of_parts = worse(of_parts, status);
    }
    return of_parts;
}

// The processes of one run may follow each other, so only ranks are added up.
static void add_up_process_peaks(sweep *all) {
    ARRAY_EACH (one, all->members.all) {
        size_t index = gather_run_of(all, one);
        if (index == NO_INDEX)
            continue;
        int64_t peak = all->used_gpu ? one->gpu_peak : one->cpu_peak;
        const process *journal = sweep_place(all, one)->journal;
        for (size_t number = 1; journal && number <= process_run_count(journal); number++) {
            const run_history *past = &journal->runs.items[number];
            peak = larger(peak, all->used_gpu ? past->device_peak : past->cpu_peak);
        }
        sweep_run *whole = &all->runs.items[index];
        whole->processes_peak = larger(whole->processes_peak, peak);
        whole->ranks_peak += journal && journal->rank >= 0 ? peak : 0;
    }
}

static void add_survivors(report_run *entry, process *one, run_history *past) {
    ARRAY_SORT_BY(past->outlived, bytes, -1);
    ARRAY_EACH (left, past->outlived) {
        const alloc_site *site = stacks_split(one, left->site);
        *ARENA_APPEND(one->kept, entry->outlived) = (report_survivor){
            larger(left->count, 0), left->bytes, site->memory, site->allocated_at};
    }
}

static void add_memory(report_run *entry, sweep *all, const sweep_run *merged) {
    int64_t peak = 0;
    int64_t carried = 0;
    int64_t reserve = 0;
    ARRAY_EACH (part, merged->parts) {
        run_history *past = process_run(part->owner, part->run);
        peak += all->used_gpu ? past->device_peak : past->cpu_peak;
        for (memory_kind memory = 0; memory < MEMORY_KINDS; memory++) {
            carried += sweep_counts(all, memory) ? past->carried[memory] : 0;
            reserve += past->reserve[memory];
        }
        if (merged->leaders.count == 0) // Else its memory ended with its process.
            add_survivors(entry, part->owner, past);
    }
    if (merged->leaders.count > 0)
        peak = larger(merged->processes_peak, merged->ranks_peak);
    entry->carried_bytes = larger(carried, 0);
    entry->peak_bytes = larger(peak, entry->carried_bytes);
    entry->reserve_bytes = larger(reserve, 0);
}

// NULL if it is not there.
static pair *find_pair(pair_list pairs, const char *name) {
    ARRAY_EACH (next, pairs)
        if (strcmp(next->name, name) == 0)
            return next;
    return NULL;
}

// With those of `more` that have new names.
static pair_list merge_pairs(sweep *all, pair_list own, pair_list more) {
    pair_list merged = {0};
    ARRAY_EACH (next, own)
        *ARENA_APPEND(all->kept, merged) = *next;
    ARRAY_EACH (next, more)
        if (!find_pair(own, next->name))
            *ARENA_APPEND(all->kept, merged) = *next;
    return merged;
}

// A run of `wandb agent` has the agent's ID and parameters. Its name is known only once the program
// has called wandb.init(), and so from a run inside it.
static label_record label_of_process_run(sweep *all, const sweep_run *whole) {
    const member *leader = whole->leaders.items[0];
    label_record label = *whole->label;
    label.tool = leader->label ? "wandb" : "process";
    label.inferred = false;
    if (!leader->label)
        return label;
    pair agents = record_decode_pair("wandb", leader->label->id, all->kept);
    const pair *own = find_pair(label.labels, agents.name);
    if (!own || strcmp(own->json, agents.json) != 0)
        label.name = "";
    label.labels = merge_pairs(all, (pair_list){&agents, 1}, label.labels);
    label.id = leader->label->id;
    label.params = merge_pairs(all, label.params, leader->params);
    return label;
}

// The first of several runs inside wandb's has that one's name as it is.
static void borrow_labels(sweep *all) {
    ARRAY_EACH (merged, all->runs) {
        sweep_run *whole = merged->parent == NO_INDEX ? NULL : &all->runs.items[merged->parent];
        const run_record *given = whole ? whole->leaders.items[0]->label : NULL;
        if (given && *given->id && whole->label == &NO_LABEL &&
            strcmp(merged->label->id, given->id) == 0)
            whole->label = merged->label;
    }
}

static const char *wanted_id(sweep *all, const sweep_run *merged, const char *own) {
    sweep_run *whole = merged->parent == NO_INDEX ? NULL : &all->runs.items[merged->parent];
    // Clocks may differ between machines, so that a run is listed before the one that it is in.
    if (whole && whole->id) {
        whole->children++;
        if (!*own || strcmp(own, whole->id) == 0)
            return arena_format(all->kept, "%s/%zu", whole->id, whole->children);
    }
    return *own ? own : arena_format(all->kept, "%zu", (size_t)(merged - all->runs.items) + 1);
}

static report_run describe(sweep *all, const sweep_run *merged, const label_record *label) {
    report_run entry = {
        .id = merged->id,
        .name = *label->name ? label->name : merged->id,
        .tool = label->tool,
        .parent = merged->parent == NO_INDEX ? NULL : all->runs.items[merged->parent].id,
        .status = status_of(all, merged),
        .inferred = label->inferred,
        .params = label->params,
        .labels = label->labels,
        .started_ms =
            all->report.latest_us ? larger(merged->started_us - all->started_us, 0) / 1000 : ABSENT,
    };
    if (!*label->name && !*label->id)
        entry.name = arena_format(all->kept, "run %zu", (size_t)(merged - all->runs.items) + 1);
    add_memory(&entry, all, merged);
    return entry;
}

void sweep_runs_list(sweep *all) {
    gather_runs(all);
    add_up_process_peaks(all);
    borrow_labels(all);
    SCOPED index_map ids = {0};
    ARRAY_EACH (merged, all->runs) {
        label_record label =
            merged->leaders.count ? label_of_process_run(all, merged) : *merged->label;
        const char *wanted = wanted_id(all, merged, label.id);
        size_t uses = index_map_tally(&ids, hash_text(HASH_SEED, wanted));
        merged->id = uses == 1 ? wanted : arena_format(all->kept, "%s#%zu", wanted, uses);
        *ARENA_APPEND(all->kept, all->report.runs) = describe(all, merged, &label);
    }
}
