// What rosters say of a sweep's processes, for the watcher and the judge. Each record names its
// process in `who`, and may be repeated without harm.
#pragma once

#include "base/identity.h"
#include "records/vocabulary.h"
#include "report/report.h"
#include "util/arena.h"
#include "util/index_map.h"
#include "util/memory.h"

typedef struct {
    process_record record;
    bool reported;         // The full report has been made.
    const char *undecided; // What that had to leave open, or "".
} roster_header;

typedef struct {
    identity who;
    const roster_header *roster; // The one that it is in.
    size_t run;    // The first process of its `wandb agent` run, maybe itself; or NO_INDEX.
    size_t parent; // Its nearest ancestor that held memory, or NO_INDEX.
    int64_t joined_us;
    int64_t cpu_peak; // Up to an eighth too low, until it has left.
    int64_t gpu_peak;
    bool has_journal;
    bool holds;
    bool used_gpu;
    bool forks;
    bool left;
    bool gone;
    int exit_code;
    const orphan_record *orphan; // The latest, or NULL.

    // In the first process of a `wandb agent` run.
    const run_record *label;
    bool has_params;
    pair_list params;
    size_t workers;      // The run's other processes that held memory.
    size_t workers_left; // Those that exited before this one was gone.
    int worker_exit_code;
} member;

typedef struct {
    ARRAY(member) all;
    ARRAY(roster_header *) rosters;
    index_map by_identity;
    bool used_gpu;
    index_map warned; // The fingerprints that the early warning has been printed for.
} roster_contents;

// A header starts the next roster. `kept` must hold the record's texts, and gets all of the set.
// False if the record makes no sense. Unknown types are skipped.
bool roster_take(roster_contents *set, const record *entry, arena *kept);

// NULL before the first header.
roster_header *roster_latest(const roster_contents *set);

// NULL for a stranger. Valid until the next record is taken.
member *roster_find(const roster_contents *set, identity who);

// The member that stands for the run that this one is, or is part of. NULL if there is none.
member *roster_run_of(const roster_contents *set, const member *one);

// How a process that is no longer running ended.
run_status roster_outcome(const member *one);
