// A judged sweep. The judge fills it in, the gate decides on it, and each output is a function of
// it alone. docs/report.schema.json says what each field means.
//
// Texts are valid UTF-8, and NULL only where a comment says so. A report owns nothing: its texts
// and lists may be shared, and last as long as whoever made it says.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "records/format.h"
#include "records/lists.h"

enum { REPORT_FORMAT = 1 };

// An integer that the report leaves out.
enum { ABSENT = -1 };

typedef enum { RESULT_PASS, RESULT_FAIL, RESULT_UNJUDGED } report_result;

static inline const char *result_name(report_result result) {
    return (const char *const[]){"pass", "fail", "unjudged"}[result];
}

// The first four are in order of gravity.
typedef enum { VERDICT_KEPT, VERDICT_LATE, VERDICT_CYCLE, VERDICT_LEAK, VERDICT_ORPHAN } verdict;

static inline const char *verdict_name(verdict which) {
    return (const char *const[]){"kept", "late", "cycle", "leak", "orphan"}[which];
}

// A later one outweighs an earlier one.
typedef enum { STATUS_FINISHED, STATUS_FAILED, STATUS_KILLED, STATUS_RUNNING } run_status;

static inline const char *status_name(run_status status) {
    return (const char *const[]){"finished", "failed", "killed", "running"}[status];
}

// People know a GPU by nvidia-smi's number, which need not be CUDA's. It is not in the JSON.
typedef struct {
    bool known;
    int number;
} smi_number;

static inline long long shown_device(int64_t device, smi_number smi) {
    return smi.known ? smi.number : device;
}

typedef struct {
    const char *function;
    const char *file;
    const char *module; // NULL for a Python frame.
    int64_t line;
    bool library;
} report_frame;
typedef LIST(report_frame) frame_list; // Innermost first.

// One entry of a run's `outlived`.
typedef struct {
    int64_t count;
    int64_t bytes;
    memory_kind memory;
    frame_list allocated_at;
} report_survivor;

typedef struct {
    const char *id;
    const char *name;
    const char *tool;
    const char *parent; // Or NULL.
    run_status status;
    bool inferred;
    pair_list params;
    pair_list labels;
    int64_t started_ms; // Since the sweep began, or ABSENT. In JSON, `started_at_seconds`.
    int64_t peak_bytes;
    int64_t carried_bytes;
    int64_t reserve_bytes;
    LIST(report_survivor) outlived;
} report_run;

typedef struct {
    int64_t at; // In a timeline, an index into the runs. Else milliseconds since the sweep began.
    int64_t bytes;
} report_point;
typedef LIST(report_point) point_list;

typedef struct {
    integer_list pids; // Empty unless the finding is an orphan.
    const char *host;
    const char *command;
    bool ended;
    integer_list running; // These three are only for the advice.
    bool killed;
    bool inherited; // It has the memory of the parent that it was forked from.
} report_process;

// What was found to hold a finding's memory.
typedef enum {
    HOLDER_OBJECT,         // One link between Python objects.
    HOLDER_PARTS,          // Several links beneath one object.
    HOLDER_NEW_EACH_TIME,  // Ever new links, to what one line allocates.
    HOLDER_MANY,           // Many that have nothing in common.
    HOLDER_UNSEARCHED,     // Perhaps Python, but no search has seen it.
    HOLDER_NATIVE_PROGRAM, // There is no Python.
    HOLDER_EXTENSION,      // Native code in a Python program.
    HOLDER_STREAM_WORKSPACE,
    HOLDER_HANDLE,
    HOLDER_PROCESS_GROUP,
    HOLDER_PLAN_CACHE,
    HOLDER_STREAMS, // These seven are the remainder of the books.
    HOLDER_KERNELS,
    HOLDER_GRAPHS,
    HOLDER_MODULES,
    HOLDER_POOLS,
    HOLDER_CONTEXTS,
    HOLDER_UNSEEN,
    HOLDER_PROCESS,
    HOLDER_COPIED_PAGES, // These four are of host memory.
    HOLDER_MALLOC,
    HOLDER_GLIBC,
    HOLDER_MAPPINGS,
} holder_kind;

// Another finding that this one stands for: a piece that was joined into it, or the same memory as
// an earlier release named it. A rule that names the alias names the finding.
typedef struct {
    uint64_t fingerprint;
    holder_path held_by;
} report_alias;

typedef enum {
    CHANGE_NO_BASELINE,
    CHANGE_NEW,
    CHANGE_GROWN,
    CHANGE_SAME,
    CHANGE_SHRUNK
} change_kind;

static inline const char *change_name(change_kind kind) {
    return (const char *const[]){"", "new", "grown", "same", "shrunk"}[kind];
}

// What two findings are compared by, the best first.
typedef enum {
    MEASURE_PER_RUN,
    MEASURE_PER_STEP,
    MEASURE_PER_ALLOCATIONS,
    MEASURE_BYTES,
    MEASURES,
} measure_kind;

static inline const char *measure_name(measure_kind which) {
    return (const char *const[]){"bytes_per_run", "bytes_per_step", "bytes_per_1000_allocations",
                                 "bytes"}[which];
}

typedef struct {
    change_kind kind;
    measure_kind measure; // These three are not set for a new finding.
    int64_t before;
    int64_t after;
} report_change;

typedef struct {
    verdict verdict;
    uint64_t fingerprint;
    LIST(report_alias) aliases;
    memory_kind memory;
    int64_t device; // Or ABSENT.
    smi_number smi;
    integer_list ranks;
    // Of host memory: in how many workers at once, and the cgroup's limit that the forecast goes
    // by. Each may be zero.
    int64_t workers;
    int64_t limit_bytes;
    const char *longest_collection; // Of its process, or empty. Only for the advice.

    int64_t bytes;
    int64_t bytes_per_run;
    text_list runs;
    point_list timeline;
    // In JSON, rows of seconds and bytes. Empty if the journals have no times.
    point_list over_time;
    // Garbage that a process's last run did not free. It harms no later run, so the timeline drops
    // it there, but a chart must not show it as freed. Not in the JSON.
    point_list last_garbage;
    bool out_of_memory;
    bool within_run;
    bool among_tests;         // Its process's runs are tests. Not in the JSON.
    int64_t bytes_per_second; // These four may be ABSENT.
    int64_t bytes_per_step;
    int64_t exhausts_in_seconds;
    int64_t exhausts_at_run;
    int64_t bytes_per_item; // These two are zero if they are not known.
    int64_t bytes_per_1000_allocations;
    // When memory that is `kept` had this size, since the sweep began. Zero for other findings, and
    // for what runs left. In JSON, `measured_at_seconds`.
    int64_t measured_ms;
    // Why memory that is `kept` cannot grow without end, such as "a deque of at most 300 items".
    // NULL if no reason is known, and it must then not be called bounded.
    const char *bounded_by;

    holder_kind holder;
    holder_path held_by;
    text_list notes;
    int64_t cut; // Or ABSENT.
    path_list also_held_by;
    content_list contains;
    int64_t frees_bytes; // Or ABSENT.
    // The allocator's segments that it lies in, if they are much larger. Else zero.
    int64_t pins_bytes;
    bool gc_helps;
    const char *inferred_from; // Or NULL, where references lead all the way to the memory.
    frame_list allocated_at;
    frame_list allocated_inside;
    report_process process;

    // The judge hands on the holder's remedies, and advice_choose sets the rest from them. A
    // holder in a journal of the first release has no remedies, but its own `advice`.
    remedy_list remedies;
    LIST(remedy_list) remedies_of_pieces; // Instead, where pieces were joined. Largest first.
    const char *advice;
    report_frame stored_at; // Its line is zero if it is not known.
    const char *keep;       // The reason that a comment gives there, or NULL. Not in the JSON.
    library_line stored_in;
    edit_list edits;

    report_change since_baseline; // In JSON, `baseline`.

    // Set by the gate.
    bool gates;
    bool known; // It would gate, but is no worse than in the baseline. Not in the JSON.
    struct {
        int64_t line; // Zero unless a rule covers the finding.
        const char *reason;
        const char *file; // Of a comment. NULL for a rule in the suppression file.
    } suppressed;
    struct {
        int64_t line; // Zero unless rules name it, and it is larger than they allow.
        int64_t max_bytes;
    } over_cap;
} report_finding;

// For its initializer.
#define FINDING_WITHOUT_FIGURES                                                          \
    .bytes_per_second = ABSENT, .bytes_per_step = ABSENT, .exhausts_in_seconds = ABSENT, \
    .exhausts_at_run = ABSENT, .cut = ABSENT, .frees_bytes = ABSENT

typedef struct {
    holder_path held_by;
    int64_t bytes;
    remedy_list remedies;
    const char *advice;
    content_list contains;
    int64_t pins_bytes; // As in a finding.
} report_holder;

// What one stack had allocated of a peak, of one kind and under one holder.
typedef struct {
    int64_t bytes;
    const char *what;    // As in `contains`, without a model's name.
    holder_path held_by; // Empty for what only the step in hand had, or no search has seen.
    const char *module;  // The class of the innermost torch.nn.Module that allocated it, or "".
    frame_list allocated_at;
} report_piece;

// A saving under this part of the peak is a trifle.
enum { SAVING_DIVISOR = 100 };

// Memory at a peak that the program has no use for.
typedef struct {
    int64_t bytes; // What the peak would lose, once the items before it are done.
    holder_path held_by;
    report_frame stored_at; // Its line is zero if it is not known.
    const char *advice;
    edit_list edits;
} report_avoidable;

// A change to how the job trains, for memory that is needed as it stands.
typedef struct {
    int64_t bytes; // About what the peak would lose by this alone.
    const char *advice;
} report_trade_off;

// The most that one process had in use on one GPU or on the CPU, without cache.
typedef struct {
    memory_kind memory;
    int64_t device; // Or ABSENT.
    smi_number smi;
    int64_t pid;
    int64_t rank;    // Or ABSENT.
    const char *run; // Or NULL.
    int64_t step;    // The first is 1. ABSENT in a job that takes none.
    int64_t at_ms;   // Since the sweep began, or ABSENT. In JSON, `at_seconds`.
    int64_t bytes;
    int64_t capacity_bytes; // Or ABSENT.
    bool sampled;           // It is the most that a census saw, and the true peak may be higher.
    frame_list at;          // Empty in a journal of an earlier release.
    content_list contains;  // These two are largest first, and each adds up to `bytes`.
    LIST(report_piece) pieces;
    LIST(report_avoidable) avoidable;
    LIST(report_trade_off) trade_offs;
    int64_t batch_percent; // The largest batch that would fit, in percent of this one, or ABSENT.
    point_list over_time;  // The most that was in use in each stretch of time.

    // Set by the gate.
    change_kind change;          // It is new if the baseline has no peak in such memory.
    int64_t baseline_bytes;      // Or ABSENT.
    bool baseline_sampled;       // Not in the JSON.
    content_list added_contents; // If it has grown: by how much each has, largest first.
    LIST(report_piece) added;
    bool gates;
} report_peak;

// report.json has no more of a peak's pieces than these, the largest.
enum { STORED_PIECES = 256 };

// One entry of `out_of_memory`.
typedef struct {
    int64_t time_us;                   // These two are not in the JSON.
    const struct framework *framework; // That made the request, or NULL.
    const char *run;                   // Or NULL.
    int64_t device;
    smi_number smi;
    int64_t requested_bytes;
    int64_t capacity_bytes;
    int64_t this_run_bytes;
    int64_t earlier_runs_bytes;
    int64_t setup_bytes;
    int64_t reserve_bytes;
    int64_t other_bytes; // These two may be ABSENT.
    int64_t limit_bytes;
    bool is_pool_full; // The GPU had room to spare, so it was a pool that could grow no further.
    frame_list allocated_at;
    LIST(report_holder) holders;
    report_peak in_use; // At the failed request. Its `bytes` are zero if the journal does not say.
    // PyTorch's allocator: whether its segments were expandable, and its two variables, or "".
    bool expandable;
    const char *alloc_conf;
    const char *cuda_alloc_conf;
    const char *advice; // Set by advice_choose.
} report_failure;

typedef enum {
    BOOKS_TENSORS,     // And other frameworks' arrays.
    BOOKS_ALLOCATIONS, // Straight from the driver.
    BOOKS_CACHE,       // Reserve that can be given back.
    BOOKS_HELD,        // Reserve that cannot.
    BOOKS_LIBRARIES,   // Their handles and workspaces.
    BOOKS_OBJECTS,     // CUDA's streams, graphs, modules and pools.
    BOOKS_REMAINDER,   // CUDA's context and code, and all that no hook saw.
    BOOKS_PARTS,
} books_part;

static inline const char *books_part_name(books_part part) {
    return (const char *const[]){"tensors",   "allocations",  "cache",    "held_reserve",
                                 "libraries", "cuda_objects", "remainder"}[part];
}

// All that one process has of one GPU, at one moment.
typedef struct {
    int64_t pid;
    int64_t rank; // Or ABSENT.
    int64_t device;
    smi_number smi;
    int64_t at_ms;   // Since the sweep began. In JSON, `at_seconds`.
    bool reconciled; // `bytes` is the driver's figure. If not, there is no remainder.
    int64_t bytes;   // The sum of the parts.
    int64_t parts[BOOKS_PARTS];
} report_books;

// What the judge made of one total that rose. The last three add up to the rise.
typedef struct {
    int64_t pid;
    memory_kind memory;
    int64_t device;    // Or ABSENT.
    bool is_remainder; // Of the books.
    bool within_run;
    int64_t rise;        // From nothing.
    int64_t accused;     // Of a holder, or of one stack.
    int64_t excused;     // By the table, or because it stopped rising.
    int64_t unexplained; // It is in no one place, or cannot be told. It never passes.
} report_account;

typedef struct {
    int64_t line;
    const char *rule;
} report_unused_rule;

// A finding that only the baseline has.
typedef struct {
    report_finding finding;
    const char *hidden_because; // Why it might not show if it were still there. NULL if it is gone.
} report_missing;

typedef struct {
    const char *sweep;
    int64_t tolerance_bytes;
    memory_kind memory; // MEMORY_DEVICE or MEMORY_CPU.
    bool cut_short;     // A process was killed, or its journal stops before its end.
    bool still_running;
    bool crashed;         // A process ended with an error.
    bool host_is_unsplit; // Some of its rise has no known cause. Not in the JSON.
    int64_t latest_us;    // The time of the last record, or zero. Not in the JSON.
    // The floor of all memory of that kind, in all processes together. In JSON, as a finding's.
    point_list over_time;
    LIST(report_run) runs;
    LIST(report_finding) findings;
    LIST(report_failure) out_of_memory;
    LIST(report_peak) peaks; // Highest first.
    // The latest of each process that still runs. With none, each GPU's at its fullest.
    LIST(report_books) books;
    LIST(report_account) accounts;
    text_list blind_spots;
    text_list unjudged_because;
    struct {
        const char *sweep; // NULL if there is no baseline.
        LIST(report_missing) missing;
    } baseline;

    // Set by the gate, which owns the list.
    report_result result;
    bool gates_on_host; // Not in the JSON.
    struct {
        bool has_max;
        int64_t max_bytes; // In JSON, `max_peak_bytes`.
        bool on_growth;    // Not in the JSON.
    } peak_gate;
    LIST(report_unused_rule) unused_suppressions;
} sweep_report;
