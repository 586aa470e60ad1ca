// A peak in report.json.
#include <stdlib.h>

#include "base/hash.h"
#include "report/describe.h"
#include "report/json.h"
#include "util/index_map.h"
#include "util/memory.h"

static uint64_t hash_frame(const report_frame *frame) {
    uint64_t hash = hash_text(HASH_SEED, frame->function);
    hash = hash_text(hash_text(hash, frame->file), frame->module ? frame->module : "");
    return hash + (uint64_t)frame->line;
}

// Hundreds of deep stacks share a few frames, so each frame is written once, and a stack as their
// indices on one line.
static void write_pieces(json_writer *json, const report_peak *peak, const json_additions *more) {
    SCOPED ARRAY(report_frame) frames = {0};
    SCOPED index_map known = {0};
    json_begin_array(json, "pieces");
    for (size_t i = 0; i < peak->pieces.count && i < STORED_PIECES; i++) {
        const report_piece *piece = &peak->pieces.items[i];
        phrase words;
        FILE *out = phrase_begin(&words);
        fputc('[', out);
        ARRAY_EACH (frame, piece->allocated_at) {
            size_t index = index_map_claim(&known, hash_frame(frame), frames.count);
            if (index == frames.count)
                *ARRAY_APPEND(frames) = *frame;
            fprintf(out, "%s%zu", frame == piece->allocated_at.items ? "" : ",", index);
        }
        fputc(']', out);
        SCOPED char *stack = phrase_end(&words);
        json_begin_object(json, NULL);
        json_write_integer(json, "bytes", piece->bytes);
        json_write_text(json, "what", piece->what);
        json_write_held_by(json, piece->held_by);
        json_write_text(json, "module", piece->module ? piece->module : "");
        json_write_encoded(json, "stack", stack);
        json_end_object(json);
    }
    json_end_array(json);
    json_write_stack(json, "frames", (frame_list){frames.items, frames.count}, more);
}

static void write_savings(json_writer *json, const report_peak *peak) {
    json_begin_array(json, "avoidable");
    ARRAY_EACH (item, peak->avoidable) {
        json_begin_object(json, NULL);
        json_write_integer(json, "bytes", item->bytes);
        json_write_held_by(json, item->held_by);
        report_finding fix = describe_as_finding(item);
        json_write_fix(json, &fix);
        if (item->edits.count == 0)
            json_write_encoded(json, "edits", "[]");
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "trade_offs");
    ARRAY_EACH (option, peak->trade_offs) {
        json_begin_object(json, NULL);
        json_write_integer(json, "bytes", option->bytes);
        json_write_text(json, "advice", option->advice);
        json_end_object(json);
    }
    json_end_array(json);
    json_write_if_known(json, "batch_percent", peak->batch_percent);
}

static void write_comparison(json_writer *json, const report_peak *peak) {
    json_begin_object(json, "baseline");
    json_write_text(json, "change", change_name(peak->change));
    if (peak->change != CHANGE_NEW)
        json_write_integer(json, "before", peak->baseline_bytes);
    json_write_contents(json, peak->added_contents);
    json_begin_array(json, "added");
    ARRAY_EACH (piece, peak->added) {
        json_begin_object(json, NULL);
        json_write_integer(json, "bytes", piece->bytes);
        json_write_text(json, "what", piece->what);
        json_write_held_by(json, piece->held_by);
        json_write_stack(json, "allocated_at", piece->allocated_at, NULL);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

void json_write_peak(json_writer *json, const char *name, const report_peak *peak, bool with_pieces,
                     const json_additions *more) {
    json_begin_object(json, name);
    json_write_text(json, "memory", memory_name(peak->memory));
    json_write_if_known(json, "device", peak->device);
    json_write_integer(json, "bytes", peak->bytes);
    json_write_if_known(json, "capacity_bytes", peak->capacity_bytes);
    json_write_flag(json, "sampled", peak->sampled);
    json_write_flag(json, "gates", peak->gates);
    json_write_integer(json, "pid", peak->pid);
    json_write_if_known(json, "rank", peak->rank);
    if (peak->run)
        json_write_text(json, "run", peak->run);
    json_write_if_known(json, "step", peak->step);
    if (peak->at_ms >= 0)
        json_write_seconds(json, "at_seconds", peak->at_ms);
    json_write_stack(json, "at", peak->at, more);
    json_write_contents(json, peak->contains);
    write_savings(json, peak);
    if (peak->change != CHANGE_NO_BASELINE)
        write_comparison(json, peak);
    json_write_points(json, "over_time", peak->over_time, json_write_seconds);
    if (with_pieces)
        write_pieces(json, peak, more);
    if (more)
        more->add_to_peak(json, more->index, peak);
    json_end_object(json);
}
