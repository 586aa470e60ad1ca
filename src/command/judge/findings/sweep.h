// All the processes of one job, and the report that is being made of them.
#pragma once

#include "journal/roster_reader.h"
#include "judge/replay/process.h"

typedef struct {
    process *owner;
    size_t run;
} run_part;

// One run of the sweep. It has a part in each rank.
typedef struct {
    ARRAY(run_part) parts;
    ARRAY(const member *) leaders; // The processes that are this run, if any are.
    size_t parent;                 // The run whose process it ran in, or NO_INDEX.
    size_t children;
    const label_record *label; // The most telling of its parts'. Never NULL.
    int64_t started_us;
    size_t order;           // In which it was found.
    int64_t processes_peak; // Of its largest process, and of all its ranks together.
    int64_t ranks_peak;
    const char *id; // Unique.
} sweep_run;

// Where a member of a roster shows in the rest of the model.
typedef struct {
    process *journal;   // Its latest, or NULL.
    size_t sweep_index; // Of the run that it leads, or NO_INDEX.
} member_place;

typedef struct sweep {
    judge_settings settings;
    arena *kept; // The records' texts, and all that the report points to.
    ARRAY(process *) processes;
    ARRAY(process *) host_journals; // These have nothing but host memory.
    process *reading;               // The latest of either, or NULL if a roster came after it.
    ARRAY(sweep_run) runs;
    roster_contents members;
    member_place *places; // One for each member.
    bool used_gpu;
    int64_t started_us;
    index_map blind_spot_set;
    sweep_report report;
} sweep;

__attribute__((format(printf, 3, 4), nonnull)) void sweep_add_blind_spot(sweep *all, bool unjudged,
                                                                         const char *format, ...);

// `roster` is one from the process's machine.
bool sweep_is_running(const sweep *all, identity who, const roster_header *roster);

process_ending sweep_ending_of(const sweep *all, const process *one);

// The report's ID for a process's run, or else for the run that the process is. May be NULL.
const char *sweep_run_id(const sweep *all, process *one, int64_t number);

static inline smi_number gauge_smi_number(const sweep *all, const gauge *device) {
    bool can_ask = all->settings.number_gpu && device->uuid && *device->uuid;
    return can_ask ? all->settings.number_gpu(device->uuid) : (smi_number){0};
}

// NULL if no roster knows the process.
static inline const member *sweep_member(const sweep *all, const process *one) {
    return roster_find(&all->members, process_identity(one));
}

static inline member_place *sweep_place(const sweep *all, const member *one) {
    return &all->places[one - all->members.all.items];
}

// CPU tensors count, and gate, only in a sweep that used no GPU.
static inline bool sweep_counts(const sweep *all, memory_kind memory) {
    return all->used_gpu != (memory == MEMORY_CPU);
}
