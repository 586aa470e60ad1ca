// What one journal says, once replayed. Arrays refer to each other by index, and are in `kept`.
#pragma once

#include "base/numbers.h"
#include "judge/settings.h"
#include "trend/trend.h"
#include "util/index_map.h"

typedef ARRAY(size_t) index_list;

// Loops with `row` pointing at each whole row of a flat list.
#define EACH_ROW(row, list, width)                                                            \
    for (const int64_t *(row) = (list).items; (row) + (width) <= (list).items + (list).count; \
         (row) += (width))

// The counts by which a program's progress is told. A graph's launch may be either kind of pass,
// and counts as each kind that the program makes.
typedef enum {
    ON_RUNS,
    ON_BACKWARD,
    ON_FORWARD,
    ON_WORK,
    ON_TIME,
    ON_STEPS, // The optimizer's. No rise is looked for along it.
    CLOCKS,
} progress_clock;

// A point at which memory was measured: a checkpoint, a run's end, or an entry of the books.
typedef struct {
    int64_t time_us;
    int64_t clocks[CLOCKS]; // Zero where one cannot be read.
    size_t runs_begun;
    size_t entry; // Of the books, if it is one.

    // Of the window that a checkpoint ends.
    int64_t floor;
    int64_t peak;
    int64_t taken;            // From the driver, so with the reserve that is not in use.
    int64_t pile;             // The reserve that may pile up.
    int64_t busy[BUSY_SITES]; // Some of the sites that allocated in it, and then zeroes.
} moment;
typedef ARRAY(moment) moment_list;

// Bytes of one site under one holder, at each of the moments [from, to).
typedef struct {
    uint32_t site;
    uint32_t from;
    uint32_t to;
    size_t holder; // NO_INDEX if no search saw them.
    int64_t bytes;
    int64_t count; // Of allocations. At the ends of runs, of the runs that they are from.

    // At the ends of runs.
    uint32_t run;
    uint32_t runs_ended; // By the time they were freed, or STILL_LIVE.
    bool carried_as_garbage;
} slice;
typedef ARRAY(slice) slice_list;
#define STILL_LIVE UINT32_MAX

typedef struct {
    size_t site;
    size_t holder;
    int64_t bytes;
    bool carried_as_garbage;
    bool has_gone; // A later search did not find it at this site. Such shares come last.
} share;
typedef ARRAY(share) share_list;

// Who held what at one time. Each site's shares are together, the largest first.
typedef struct {
    int64_t time_us;
    share_list shares;
    int64_t bytes;
} holdings;

typedef struct {
    frame_record record;
    frame_list named; // Made when first needed. Inlining can give several.
} stack_frame;

// What a site has live from this checkpoint of its gauge, until its next level.
typedef struct {
    size_t checkpoint;
    int64_t bytes;
    int64_t count;
} site_level;

// Reserve is summed for each kind of memory, and again for the sites that may pile up.
enum { RESERVE_THAT_PILES_UP = MEMORY_KINDS, RESERVE_KINDS };

enum { SEARCHED_KINDS = 4 }; // Weights, gradients, optimizer state and saved activations.

typedef struct {
    int64_t id;
    memory_kind memory;
    memory_role role;
    site_origin origin;
    books_part part;
    int device;
    bool may_pile_up;
    index_list frames;
    frame_list allocated_at; // These three are made when first needed.
    frame_list allocated_inside;
    uint64_t identity;

    bool repeats;
    bool has_changed; // Since its gauge's last checkpoint.
    site_level now;
    ARRAY(site_level) levels;
    ARRAY(trend_point) sizes;      // Its largest request each time that rose, by the time.
    ARRAY(trend_point) counts;     // Of CUDA's objects, at each entry of the books that changed it.
    holdings searched;             // By the search that found the most of it, or of its collection.
    size_t searched_level;         // The first that came after that search.
    size_t last_holders[2];        // Of runs' memory from here, by whether it had lasted.
    int64_t kinds[SEARCHED_KINDS]; // Of the `kinds_whole` bytes that a search saw.
    int64_t kinds_whole;
} alloc_site;

// What the search at the peak said of a site.
typedef struct {
    holder_path variable;
    const char *module;
    double rounding; // The part of its weights, gradients and state that is beyond their tensors.
} site_words;

// One site's part in a peak.
typedef struct {
    size_t site;
    int64_t bytes;
    int64_t blocks;
    int64_t freed_in_pass; // By the backward pass that was under way, or came next.
    int64_t freed_before;
    int64_t below; // The peak, less the most in use when it allocated. Negative if that is low.
    bool is_backward;
} profile_row;

// What a total had in use at its peak, or at a failed request.
typedef struct {
    peak_record told;
    size_t site;
    ARRAY(profile_row) rows;
    index_map row_by_site;
} profile;

// A change that would free so many bytes, whenever these sites allocate.
typedef struct {
    holder_path held_by;
    remedy remedy;
    int64_t bytes;
    ARRAY(int64_t) site_ids;
    bool is_graph;
} saving;
typedef ARRAY(saving) saving_list;

// What one run has live from one site.
typedef struct {
    uint32_t run;
    uint32_t site;
    int64_t count;
    int64_t bytes;
    share_list shares;  // As of the last search that a count of runs' memory has followed.
    share_list pending; // From a search that none has followed yet.
} group;

typedef struct {
    size_t site;
    int64_t count;
    int64_t bytes;
} survivor;

typedef struct {
    const label_record *label; // Never NULL.
    int64_t started_us;
    int64_t steps_before;
    uint32_t ended_before; // How many runs had ended when it began.
    uint32_t place;        // In the order of ending.
    bool ended;
    bool failed;
    bool has_carried;
    index_list groups;
    int64_t live[MEMORY_KINDS];
    int64_t carried[MEMORY_KINDS];
    int64_t reserve[RESERVE_KINDS];
    int64_t cpu_peak;
    int64_t device_peak;
    LIST(survivor) outlived;
    size_t sweep_index; // Its place among the sweep's runs.
} run_history;

typedef struct {
    books_record told;
    moment at;
    int64_t live;
    int64_t in_use[BOOKS_PARTS]; // The same, in parts.
    int64_t stranded;            // Idle, in segments that a live block pins.
    int64_t objects;             // An estimate.
    int64_t in_stream_pool;      // The part of that which PyTorch makes all at once.
    int64_t pools;               // How many the program has made, and not destroyed.
} books_entry;

// One of a process's totals: CPU memory, pinned memory, or a device's.
typedef struct {
    moment_list checkpoints;
    index_list changed; // Sites.
    profile peak;

    // Of a device alone.
    const char *uuid; // Or NULL.
    int64_t total;
    int64_t limit;   // A cap on this process, or zero.
    int64_t outside; // What other processes and CUDA's own contexts took at the start.
    int64_t live;    // Reserve aside.
    int64_t reserve;
    int64_t pile;   // The part of that which may pile up.
    int64_t pooled; // The part of `live` that lies within `reserve`.
    int64_t latest_peak;
    int64_t in_use[BOOKS_PARTS]; // `live`, in parts.
    caches_record caches;        // The latest.
    ARRAY(books_entry) books;
    books_entry asked_books; // The latest that `gpuleak why` asked for, which are not judged.
    index_list object_sites;
    size_t unseen_site;      // Stands for the remainder, once there are books. It has no stack.
    int64_t accused_objects; // Bytes of the remainder that a finding puts down to them.
} gauge;

typedef struct {
    report_failure entry; // Less its run and stack.
    size_t run;
    size_t site;
    holdings held;
    holder_list listed; // In place of that, for earlier_list_holders.
    profile in_use;
    saving_list savings;
} memory_failure;

// What malloc had at one sample of host memory, and what a search found there.
typedef struct {
    size_t sample;
    host_split_record told;
    bool searched;
    host_search_record search;
} host_split;

typedef enum { ENDING_EXITED, ENDING_FAILED, ENDING_CUT_SHORT, ENDING_NOT_YET } process_ending;

typedef struct {
    process_record header;
    const judge_settings *settings;
    arena *kept;
    int rank; // Negative outside a job of several ranks.
    bool exited;
    bool repeats; // Some of its work did.
    bool seen[MEMORY_KINDS];
    int64_t latest_us;
    process_ending ending; // These two come from the rest of the sweep.
    size_t whole_run; // Among the sweep's runs, the one that all of it belongs to, or NO_INDEX.

    ARRAY(stack_frame) frames;
    ARRAY(alloc_site) sites;
    ARRAY(holder_record) holders; // Each from the search in which it held most.
    ARRAY(group) groups;
    ARRAY(gauge) gauges;
    index_map frame_by_id;
    index_map site_by_id;
    index_map holder_by_key;
    index_map group_by_key;

    search_record search; // The latest.
    holdings found;       // By that search, while it is being read.
    holdings arriving;    // From a search that is not judged, while it is being read.
    holdings answers[2];  // To `gpuleak why`, the latest first.
    const char *problem;  // Why the latest names nothing, or "".
    int64_t heard_us;     // The latest question.
    index_list searched;  // Groups with pending shares.

    saving_list savings;       // From the latest search at the peak.
    int64_t weight_copies;     // That it found among the saved activations.
    bool savings_are_failures; // Those that are being read are for the latest failure instead.
    ARRAY(site_words) words;
    index_map words_by_id;

    // Indexed by run number: [0] is set-up, and the last is the run that has yet to begin.
    ARRAY(run_history) runs;
    run_history unknown_run;
    index_list ended;
    uint32_t counted;        // How many of `ended` have had their memory counted.
    uint32_t carried_runs;   // The same, but for the count at the program's end.
    index_list softly_ended; // Whose survivors are yet to be listed.
    slice_list slices;       // Of ended runs. Their moments are places in `ended`.
    slice_list uncounted;    // What the latest runs had as they ended, and that no count has seen.

    int64_t carried[MEMORY_KINDS];
    int64_t reserve[RESERVE_KINDS];
    ARRAY(memory_failure) failures;
    struct {
        ARRAY(host_record) samples;
        ARRAY(host_split) splits;
        host_split at_exit;   // It is of no sample.
        int64_t most_tracked; // For earlier_add_host_sample.
    } host;
} process;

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

static inline moment gauge_latest(const gauge *total) {
    size_t count = total->checkpoints.count;
    return count ? total->checkpoints.items[count - 1] : (moment){0};
}

// How much the process can have of this gauge's memory. Zero if that is not known.
static inline int64_t gauge_capacity(const process *one, const gauge *total) {
    if (total - one->gauges.items < MEMORY_DEVICE)
        return one->header.host_memory;
    int64_t capacity = larger(0, total->total - total->outside);
    return total->limit > 0 ? smaller(capacity, total->limit) : capacity;
}

// Whether it is only on its way through a statement.
static inline bool holder_is_temporary(const holder_record *keeper) {
    return !keeper->collection && keeper->held_by.count > 1 &&
           keeper->held_by.items[1].kind == STEP_TEMPORARY;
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

static inline bool exceeds_tolerance(const process *one, int64_t bytes) {
    return bytes > 0 && bytes >= one->settings->tolerance;
}

// NO_INDEX if no record has described a site with this ID.
static inline size_t process_site_index(const process *one, int64_t id) {
    return index_map_find(&one->site_by_id, (uint64_t)id);
}
