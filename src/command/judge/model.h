// What the journals say, once replayed. Arrays refer to each other by index.
//
// Memory is followed in two ways. Across runs, each run's memory counts from the moment that a
// later run has allocated more than the tolerance, or the program has ended. Within a run, or with
// none, each site's memory is known at each checkpoint.
#pragma once

#include "base/numbers.h"
#include "journal/roster_reader.h"
#include "judge/judge.h"
#include "records/format.h"
#include "trend/trend.h"
#include "util/index_map.h"
#include "util/memory.h"

typedef ARRAY(size_t) index_list;

typedef struct {
    frame_record record;
    frame_list named; // Made when first needed. Inlining can give several.
} stack_frame;

typedef struct {
    size_t holder;
    int64_t bytes;
    bool carried_as_garbage;
} share;
typedef ARRAY(share) share_list;

// What a site has live from this checkpoint of its gauge, until its next level.
typedef struct {
    size_t checkpoint;
    int64_t bytes;
    int64_t count;
} site_level;

typedef struct {
    memory_kind memory;
    memory_role role;
    site_origin origin;
    books_part part;
    int device;
    index_list frames;
    frame_list allocated_at; // Both made when first needed.
    frame_list allocated_inside;
    size_t last_holder; // Stands in for runs' memory from here that no search saw.

    bool repeats;
    bool has_changed; // Since its gauge's last checkpoint.
    site_level now;
    ARRAY(site_level) levels;
    ARRAY(trend_point) sizes;  // Its largest request each time that rose, by its gauge's work.
    ARRAY(trend_point) counts; // Of CUDA's objects, at each entry of the books that changed it.
    share_list holders;        // From the search that found the most of it.
    share_list found;          // By the search that is being read.
} alloc_site;

// What one run has live from one site.
typedef struct {
    uint32_t run;
    uint32_t site;
    int64_t count;
    int64_t bytes;
    share_list shares;  // As of the last search that a count of runs' memory has followed.
    share_list pending; // From a search that none has followed yet.
} group;

// Bytes of one run and site, under one holder. `from` and `to` are places in the order in which the
// runs ended: the bytes counted after each of the runs [from, to).
typedef struct {
    uint32_t run;
    uint32_t site;
    size_t holder; // NO_INDEX if no search saw them.
    int64_t bytes;
    uint32_t from;
    uint32_t to;
    uint32_t runs_ended; // By the time they were freed, or STILL_LIVE.
    bool carried_as_garbage;
} slice;
typedef ARRAY(slice) slice_list;
#define STILL_LIVE UINT32_MAX

typedef struct {
    size_t site;
    int64_t count;
    int64_t bytes;
} survivor;

typedef struct {
    const label_record *label; // Never NULL.
    int64_t started_us;
    uint32_t ended_before; // How many runs had ended when it began.
    uint32_t place;        // In the order of ending.
    bool ended;
    bool failed;
    bool out_of_memory;
    bool has_carried;
    index_list groups;
    int64_t live[MEMORY_KINDS];
    int64_t carried[MEMORY_KINDS];
    int64_t reserve[MEMORY_KINDS];
    int64_t cpu_peak;
    int64_t device_peak;
    LIST(survivor) outlived;
    size_t sweep_index; // Its place among the sweep's runs.
} run_history;

typedef struct {
    int64_t time_us;
    int64_t work;
    int64_t steps;
    int64_t passes;
    int64_t replays; // Launches of CUDA graphs, each of which may be a step or a pass.
    int64_t floor;
    int64_t peak;
    int64_t taken; // From the driver, so with the reserve that is not in use.
    size_t runs_begun;
} checkpoint;

typedef struct {
    books_record told;
    int64_t work; // Of all totals together, and with CUDA's objects.
    int64_t steps;
    size_t runs_begun;
    size_t after_runs; // How many had ended, if this is the last entry of a run. Else zero.
    int64_t live;
    int64_t in_use[BOOKS_PARTS]; // The same, in parts.
    int64_t stranded;            // Idle, in segments that a live block pins.
    int64_t objects;             // An estimate.
    int64_t in_stream_pool;      // The part of that which PyTorch makes all at once.
    int64_t pools;               // How many the program has made, and not destroyed.
} books_entry;

// One of a process's totals: CPU memory, pinned memory, or a device's.
typedef struct {
    ARRAY(checkpoint) checkpoints;
    index_list changed; // Sites.

    // Of a device alone.
    const char *uuid; // Or NULL.
    int64_t total;
    int64_t limit;   // A cap on this process, or zero.
    int64_t outside; // What other processes and CUDA's own contexts took at the start.
    int64_t live;    // Reserve aside.
    int64_t reserve;
    int64_t pooled; // The part of `live` that lies within `reserve`.
    int64_t latest_peak;
    int64_t in_use[BOOKS_PARTS]; // `live`, in parts.
    caches_record caches;        // The latest.
    ARRAY(books_entry) books;
    books_entry asked_books; // The latest that `gpuleak why` asked for, which are not judged.
    index_list object_sites;
    int64_t accused_objects; // Bytes of the remainder that a finding puts down to them.
} gauge;

typedef struct {
    report_failure entry; // Less its run and stack.
    size_t run;
    size_t site;
    int64_t time_us;
    holder_list holders;
} memory_failure;

typedef struct {
    process_record header;
    arena *kept;
    int rank;         // Negative outside a job of several ranks.
    size_t whole_run; // Among the sweep's runs, the one that all of it belongs to, or NO_INDEX.
    bool exited;
    bool repeats; // Some of its work did.
    bool seen[MEMORY_KINDS];
    int64_t latest_us;

    ARRAY(stack_frame) frames;
    ARRAY(alloc_site) sites;
    ARRAY(holder_record) holders; // Each from the search in which it held most.
    ARRAY(group) groups;
    ARRAY(gauge) gauges;
    index_map frame_by_id;
    index_map site_by_id;
    index_map holder_by_key;
    index_map group_by_key;

    search_record search;   // The latest.
    bool searched_all;      // Some search was of all memory, and not only of what runs had left.
    index_list found_sites; // By the latest search.
    index_list searched;    // Groups with pending shares.

    // Indexed by run number: [0] is set-up, and the last is the run that has yet to begin.
    ARRAY(run_history) runs;
    run_history unknown_run;
    index_list ended;
    uint32_t counted;        // How many of `ended` have had their memory counted.
    uint32_t carried_runs;   // The same, but for the count at the program's end.
    index_list softly_ended; // Whose survivors are yet to be listed.
    slice_list slices;
    slice_list uncounted; // What the latest runs had as they ended, and that no count has seen.

    int64_t carried[MEMORY_KINDS];
    int64_t reserve[MEMORY_KINDS];
    ARRAY(memory_failure) failures;
    struct {
        ARRAY(trend_point) by_run; // Its anonymous memory, less what is tracked.
        ARRAY(trend_point) by_work;
        int64_t most_tracked;
    } host;
} process;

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

struct sweep {
    judge_settings settings;
    arena *kept; // The records' texts, and all that the report points to.
    ARRAY(process *) processes;
    ARRAY(sweep_run) runs;
    roster_contents members;
    member_place *places; // One for each member.
    bool reading_roster;
    bool used_gpu;
    int64_t started_us;
    int64_t latest_us; // Of its last checkpoint. Zero if there was none.
    index_map blind_spot_set;
    ARRAY(const char *) blind_spots;
    ARRAY(const char *) unjudged_because;
    ARRAY(report_finding) findings;
    sweep_report report;
};

extern const label_record NO_LABEL;

static inline size_t process_run_count(const process *one) {
    return one->runs.count - 2;
}

static inline run_history *process_run(process *one, size_t number) {
    return number == RUN_UNKNOWN ? &one->unknown_run : &one->runs.items[number];
}

// The gauge must be one that a record has named.
static inline gauge *process_gauge(const process *one, memory_kind memory, int64_t device) {
    return &one->gauges.items[gauge_index(memory, (int)device)];
}

static inline gauge *site_gauge(const process *one, size_t site) {
    return process_gauge(one, one->sites.items[site].memory, one->sites.items[site].device);
}

static inline smi_number gauge_smi_number(const sweep *all, const gauge *device) {
    bool can_ask = all->settings.number_gpu && device->uuid && *device->uuid;
    return can_ask ? all->settings.number_gpu(device->uuid) : (smi_number){0};
}

static inline bool run_is_test(const run_history *past) {
    return strcmp(past->label->tool, "pytest") == 0;
}

static inline bool process_runs_tests(process *one) {
    return process_run_count(one) > 0 && run_is_test(process_run(one, 1));
}

static inline identity process_identity(const process *one) {
    return (identity){(pid_t)one->header.pid, identity_host(one->header.host),
                      one->header.start_ticks};
}

// NULL if no roster knows the process.
static inline const member *sweep_member(const sweep *all, const process *one) {
    return roster_find(&all->members, process_identity(one));
}

static inline member_place *sweep_place(const sweep *all, const member *one) {
    return &all->places[one - all->members.all.items];
}

// `roster` is one from the process's machine.
bool sweep_is_running(const sweep *all, identity who, const roster_header *roster);

static inline bool process_is_running(const sweep *all, const process *one) {
    const member *self = sweep_member(all, one);
    return !one->exited && !(self && self->gone) && all->settings.is_running(process_identity(one));
}

// CPU tensors count, and gate, only in a sweep that used no GPU.
static inline bool sweep_counts(const sweep *all, memory_kind memory) {
    return all->used_gpu != (memory == MEMORY_CPU);
}

static inline bool exceeds_tolerance(const sweep *all, int64_t bytes) {
    return bytes > 0 && bytes >= all->settings.tolerance;
}
