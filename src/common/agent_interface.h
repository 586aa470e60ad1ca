// All that passes between libgpuleak.so and the interpreter. The library cannot use Python's
// headers or link to it, so libgpuleak_bridge.so does, and is handed this table. _gpuleak.pyi says
// what each function does.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PYTHON_MOST_FRAMES = 256, PYTHON_MOST_SELVES = 3 };

// A search reads no source for a holder of less than this, so it explains no site that has less.
static inline int64_t trifle_of(int64_t tolerance) {
    return tolerance / 32;
}

// No reference is held, so these may only be compared with the addresses of live objects.
typedef struct {
    uint64_t object;
    uint64_t type;
} python_self;

typedef struct {
    const char *file;
    const char *function;
    int line;
} python_frame;

typedef void python_frame_visitor(const char *file, const char *function, int line, void *context);

// Reads the calling thread's Python frames without the GIL. They cannot change meanwhile: only
// this thread runs them, and it is here.
typedef struct {
    // What the library needs to walk the frames itself, for every tensor. See layout.h.
    void *(*thread_state)(void);
    int16_t thread_frame, cframe_frame, frame_previous, frame_instruction;
    int16_t frame_code; // Zero if the instruction is a pointer, which tells the code too.
    // A stack is known by addresses, which get reused. This changes whenever one may be.
    _Atomic uint64_t epoch;
    // Innermost first. `is_known` is asked about each frame's place, a number that stands for its
    // code and line in this epoch. Unless it is, the visitor is called, with strings that last only
    // for the call.
    void (*visit)(bool (*is_known)(uint64_t place, void *context), python_frame_visitor *visitor,
                  void *context);
    // The distinct values of `self` in the innermost methods. The rest of the list is left alone.
    void (*selves)(python_self found[PYTHON_MOST_SELVES]);
} python_reader;

typedef struct {
    uint64_t address;
    uint64_t size;
    uint32_t run; // Above RUN_BITS, for memory that grows, how old it is.
    uint32_t site;
} live_block;

// A block that is straight from the driver.
typedef struct {
    live_block live;
    uint64_t order; // Of allocation.
    uint32_t is_reserve;
    uint32_t is_shared;   // With another process, through CUDA IPC.
    uint64_t former_self; // The last to have asked for an earlier block at this address.
    python_self selves[PYTHON_MOST_SELVES];
} native_block;

// One site's part in a peak. _gpuleak.pyi says what each field means.
// clang-format off
#define PEAK_ROW_FIELDS(F) \
    F(site) F(bytes) F(blocks) F(freed_in_pass) F(freed_before_pass) F(high) F(made) F(is_backward)
#define PEAK_ROW_MEMBER(name) int64_t name;
typedef struct { PEAK_ROW_FIELDS(PEAK_ROW_MEMBER) } peak_row;
// clang-format on

typedef struct {
    int64_t bytes;
    uint32_t site;
    int64_t cleared;
    bool is_large;
} peak_facts;

// What a search is about.
// clang-format off
#define SEARCH_SCOPES(S) \
    S(SCOPE_SURVIVORS)   /* What ended runs have left. */ \
    S(SCOPE_FULL_DEVICE) /* All that is on the GPU that last ran out of memory. */ \
    S(SCOPE_LASTING)     /* In mid-run: all but the current step's temporaries. */ \
    S(SCOPE_EVERYTHING) \
    S(SCOPE_NOTHING) \
    S(SCOPE_RESERVE)     /* Not for a search: what pools on GPUs could give back. */
// clang-format on

#define SCOPE_CONSTANT(name) name,
typedef enum { SEARCH_SCOPES(SCOPE_CONSTANT) } search_scope;

// What a thread has allocated so far, in calls. It tells the agent whether work has been done,
// with no Python code in a training step.
typedef struct {
    uint64_t allocations;
    uint64_t by_models; // In forward and backward passes.
} thread_activity;

typedef struct {
    const char *home; // The folder that holds gpuleak's files.
    const char *run_function;
    int64_t tolerance;
    bool wandb_summary;
    uint32_t run_mask; // The bits of a live_block's `run` that are the run.

    void (*load_libraries)(void);
    // Returns the library's own copy, whose epoch is the one that counts.
    python_reader *(*start_reading_frames)(const python_reader *reader, const void *interpreter);
    void (*stop_reading_frames)(void);
    void (*add_blind_spot)(const char *text, bool unjudged, bool warn);
    void (*note)(const char *record);
    bool (*process_is_a_run)(void);

    uint32_t (*begin)(void);
    void (*label)(uint32_t run, const char *name, const char *record);
    void (*end)(uint32_t run, bool failed, bool soft);
    void (*join)(uint32_t run);
    uint32_t (*open_here)(bool own_only);
    bool (*set_up)(bool on);
    int64_t (*carried_bytes)(uint32_t run);
    int64_t (*take_rise)(void);
    void (*finish_runs)(bool failed);

    search_scope (*search_due)(bool at_exit);
    live_block *(*blocks)(search_scope scope, size_t *count); // The caller frees both lists.
    live_block *(*blocks_of)(uint32_t run, size_t *count);
    native_block *(*native_blocks)(size_t *count); // And this one.
    bool (*passes_through)(uint32_t site, const char *file, const char *function,
                           uint64_t first_line, uint64_t last_line);
    void (*visit_frames)(uint32_t site, python_frame_visitor *visitor, void *context);
    void (*hand_over)(uint64_t address);
    thread_activity (*activity)(void);

    void (*defer_checkpoints)(void (*ask)(void));
    bool (*growth_search_due)(void);
    void (*note_unfinished_pass)(void);
    void (*warn_if_due)(void);
    bool (*hold_backward)(bool hold);
    int (*waiting_for_backward)(void);
    int64_t (*backward_passes)(void);
    void (*count_pass)(void);
    void (*count_update)(void);
    int64_t (*updates)(void);

    void (*count_task)(void);
    void (*search_tensors)(bool begins);
    bool (*host_search_due)(void);
    bool (*begin_host_search)(bool at_exit);
    void (*end_host_search)(const char *record);

    bool (*take_peak_search)(void);
    peak_row *(*peak)(bool at_failure, peak_facts *facts, size_t *count); // The caller frees it.

    void (*defer_questions)(void (*ask)(void));
    void (*attend_to_questions)(void);
    bool (*question_is_waiting)(void);
    uint64_t (*begin_answer)(void);
    void (*end_answer)(uint64_t question, const char *problem);

    void (*note_limit)(int device, int64_t bytes);
    int64_t (*tensor_bytes)(int device, const char *allocator);
    bool (*pluggable_is_hooked)(void);
    int64_t (*default_pool_bytes)(int device);
    void (*defer_out_of_memory)(void);
    bool (*take_out_of_memory)(void);
    void (*report_out_of_memory)(void);

    void (*filling_pool)(bool on);
    void (*array_allocated)(uint64_t address, uint64_t size, int device);
    bool (*array_freed)(uint64_t address);
    bool (*block_released)(uint64_t address);
    void (*hold)(uint64_t address, int device);
    void (*resize_held)(uint64_t address, uint64_t size);
    void (*claim_capture)(void);

    void (*open_arenas)(void);
    uint32_t (*census_site)(int device, const python_frame *frames, size_t depth);
    bool (*census_found)(uint64_t address, uint64_t size, uint32_t site);
    bool (*census_moved)(uint64_t from, uint64_t to);
    void (*census_done)(int device, int64_t unseen);
} agent_interface;

// The bridge's one export. Returns the PyModuleDef of a built-in `sitecustomize`.
void *gpuleak_bridge_start(const agent_interface *interface);
