#include "entry/agent.h"

#include "allocators/jax.h"
#include "allocators/pluggable.h"
#include "driver/figures.h"
#include "driver/graph_pools.h"
#include "driver/physical.h"
#include "hooks/block_notes.h"
#include "hooks/census.h"
#include "hooks/record.h"
#include "journal/roster_writer.h"
#include "runs/checkpoints.h"
#include "runs/host_memory.h"
#include "runs/peaks.h"
#include "runs/pending.h"
#include "runs/questions.h"
#include "runs/runs.h"
#include "runs/searches.h"
#include "stack/backward.h"
#include "stack/capture.h"
#include "stack/pools.h"
#include "support/blind_spots.h"
#include "support/command.h"
#include "support/libraries.h"
#include "support/settings.h"

static bool take_out_of_memory(void) {
    record_confirm_failure();
    return devices_take_unexplained_failure();
}

static void add_blind_spot(const char *text, bool unjudged, bool warn) {
    (warn ? blind_spot_warn : blind_spot)(unjudged ? UNJUDGED : STILL_JUDGED, "%s", text);
}

static live_block *blocks(search_scope scope, size_t *count) {
    live_block *list = searches_list_blocks(scope, count);
    physical_locate(list, *count);
    return list;
}

static int64_t tensor_bytes(int device, const char *allocator_name) {
    return devices_handed_out(pools_allocator_named(allocator_name), device);
}

static void report_out_of_memory(void) {
    command_run(SERVICE_OUT_OF_MEMORY);
}

static void filling_pool(bool on) {
    pools_fill_for(on ? ALLOCATOR_cupy : NO_ALLOCATOR);
}

static void array_allocated(uint64_t address, uint64_t size, int device) {
    site_kind kind = array_kind(ALLOCATOR_cupy, device);
    if (address)
        record_allocation(LAYER_TENSORS, address, size, kind);
    else if (size)
        record_out_of_memory(size, kind, (device_space){0});
}

static bool array_freed(uint64_t address) {
    return ledger_remove(LAYER_TENSORS, address, &(table_value){0});
}

static void hold(uint64_t address, int device) {
    record_allocation(LAYER_TENSORS, address, 0, kind_on_gpu(ROLE_HELD, device));
}

static void resize_held(uint64_t address, uint64_t size) {
    table_value held;
    if (!ledger_remove(LAYER_TENSORS, address, &held))
        return;
    held.size = size;
    ledger_add(LAYER_TENSORS, address, held);
}

static bool block_released(uint64_t address) {
    return ledger_remove(LAYER_BLOCKS, address, &(table_value){0});
}

const agent_interface *agent_functions(void) {
    static agent_interface functions = {
        .run_mask = (1U << RUN_BITS) - 1,
        .load_libraries = libraries_load,
        .start_reading_frames = capture_start_python,
        .stop_reading_frames = capture_stop_python,
        .add_blind_spot = add_blind_spot,
        .note = runs_note,
        .process_is_a_run = roster_writer_is_part_of_run,
        .begin = runs_begin,
        .label = runs_relabel,
        .end = runs_end,
        .join = runs_join,
        .open_here = runs_open_here,
        .set_up = runs_set_up,
        .carried_bytes = runs_carried_bytes,
        .take_rise = runs_take_rise,
        .finish_runs = runs_finish,
        .search_due = searches_due,
        .blocks = blocks,
        .blocks_of = searches_list_run,
        .native_blocks = block_notes_list,
        .passes_through = site_passes_through,
        .visit_frames = site_visit_python_frames,
        .hand_over = record_hand_over,
        .activity = record_activity,
        .defer_checkpoints = pending_defer_to_agent,
        .growth_search_due = pending_has_search,
        .note_unfinished_pass = checkpoints_note_unfinished_pass,
        .warn_if_due = pending_give_warning,
        .hold_backward = backward_hold,
        .waiting_for_backward = backward_waiting,
        .count_task = host_memory_count_task,
        .search_tensors = host_memory_search_tensors,
        .host_search_due = pending_has_host_search,
        .begin_host_search = host_memory_begin_search,
        .end_host_search = host_memory_end_search,
        .take_peak_search = peaks_take_search,
        .peak = peaks_read,
        .defer_questions = questions_defer_to_agent,
        .attend_to_questions = questions_attend,
        .question_is_waiting = questions_are_waiting,
        .begin_answer = questions_begin_answer,
        .end_answer = questions_end_answer,
        .backward_passes = backward_count,
        .count_pass = backward_count_pass,
        .count_update = backward_count_update,
        .updates = backward_updates,
        .note_limit = checkpoints_note_limit,
        .tensor_bytes = tensor_bytes,
        .pluggable_is_hooked = pluggable_is_hooked,
        .default_pool_bytes = figures_default_pool_bytes,
        .defer_out_of_memory = devices_defer_to_agent,
        .take_out_of_memory = take_out_of_memory,
        .report_out_of_memory = report_out_of_memory,
        .filling_pool = filling_pool,
        .array_allocated = array_allocated,
        .array_freed = array_freed,
        .block_released = block_released,
        .hold = hold,
        .resize_held = resize_held,
        .claim_capture = graph_pools_claim_capture,
        .open_arenas = jax_note_census,
        .census_site = census_site,
        .census_found = census_found,
        .census_moved = census_moved,
        .census_done = census_done,
    };
    functions.home = settings.home;
    functions.run_function = settings.given.text[OPTION_RUN_FUNCTION];
    functions.tolerance = settings.tolerance;
    functions.wandb_summary = options_switch(&settings.given, OPTION_WANDB_SUMMARY);
    return &functions;
}
