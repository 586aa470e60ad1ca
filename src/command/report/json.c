#include "report/json.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "report/describe.h"
#include "report/fingerprint.h"
#include "report/json_fields.h"
#include "report/render.h"
#include "util/index_map.h"
#include "util/memory.h"
#include "util/steps.h"

// Of the peaks, and of the failed requests, only the first so many have their pieces.
enum { WITH_PIECES = 16 };

typedef struct {
    json_writer *json;
    const sweep_report *report;
    const json_additions *more;
    size_t place;               // Of the item in hand, in one of the report's own lists.
    ARRAY(report_frame) frames; // Of the pieces in hand.
    index_map frame_places;
} writing;

static any_list list_at(const void *member) {
    any_list list;
    memcpy(&list, member, sizeof list);
    return list;
}

static bool is_set(const json_field *field, const char *owner) {
    const void *value = owner + field->offset;
    if (field->item_size)
        return list_at(value).count;
    switch (field->kind) {
    case VALUE_INTEGER:
        return *(const int64_t *)value > 0;
    case VALUE_FLAG:
        return *(const bool *)value;
    case VALUE_TEXT:
        return *(const char *const *)value;
    case VALUE_OBJECT:
        for (field = field->fields; !field->is_key;)
            field++;
        return is_set(field, value);
    default:
        return *(const unsigned *)value;
    }
}

static bool is_written(const json_field *field, const char *owner) {
    if (field->presence == IF_KNOWN)
        return *(const int64_t *)(owner + field->offset) != ABSENT;
    if (field->presence == IF_SET)
        return is_set(field, owner);
    return !field->is_written || field->is_written(owner);
}

static void write_path(json_writer *json, const char *name, const holder_path *path) {
    json_begin_array(json, name);
    ARRAY_EACH (step, *path)
        json_write_text(json, NULL, step->text);
    json_end_array(json);
}

static void write_step_kinds(json_writer *json, const char *name, const holder_path *path) {
    ARRAY_EACH (step, *path)
        if (step->kind == STEP_UNTYPED)
            return;
    json_begin_array(json, name);
    ARRAY_EACH (step, *path)
        json_write_text(json, NULL, step_kind_name(step->kind));
    json_end_array(json);
}

static uint64_t hash_frame(const report_frame *frame) {
    uint64_t hash = hash_text(HASH_SEED, frame->function);
    hash = hash_text(hash_text(hash, frame->file), frame->module ? frame->module : "");
    return hash + (uint64_t)frame->line;
}

// Hundreds of deep stacks share a few frames, so each frame is written once, and a stack as their
// indices on one line.
static void write_stack(writing *job, const char *name, const frame_list *stack) {
    phrase words;
    FILE *out = phrase_begin(&words);
    fputc('[', out);
    ARRAY_EACH (frame, *stack) {
        size_t index = index_map_claim(&job->frame_places, hash_frame(frame), job->frames.count);
        if (index == job->frames.count)
            *ARRAY_APPEND(job->frames) = *frame;
        fprintf(out, "%s%zu", frame == stack->items ? "" : ",", index);
    }
    fputc(']', out);
    SCOPED char *indices = phrase_end(&words);
    json_write_encoded(job->json, name, indices);
}

static void write_object(writing *job, const char *name, const json_field *fields,
                         const void *object);

static void write_pieces(const writing *outer, const char *name, any_list pieces) {
    writing job = *outer; // With frames of its own.
    json_begin_array(job.json, name);
    for (size_t i = 0; i < pieces.count && i < STORED_PIECES; i++)
        write_object(&job, NULL, piece_fields, pieces.items + i * sizeof(report_piece));
    json_end_array(job.json);
    json_begin_array(job.json, "frames");
    ARRAY_EACH (frame, job.frames)
        write_object(&job, NULL, frame_fields, frame);
    json_end_array(job.json);
    free(job.frames.items);
    memory_free_first_member(&job.frame_places);
}

static void write_value(writing *job, const char *name, const json_field *field,
                        const void *value) {
    json_writer *json = job->json;
    __auto_type write_number = field->in_seconds ? json_write_seconds : json_write_integer;
    switch (field->kind) {
    case VALUE_INTEGER:
        write_number(json, name, *(const int64_t *)value);
        break;
    case VALUE_FLAG:
        json_write_flag(json, name, *(const bool *)value);
        break;
    case VALUE_TEXT:
        json_write_text(json, name, *(const char *const *)value ?: "");
        break;
    case VALUE_FINGERPRINT:
        json_write_text(json, name, fingerprint_format(*(const uint64_t *)value).text);
        break;
    case VALUE_MEMORY ... VALUE_MEASURE:
        json_write_text(json, name, json_name_of(field->kind, *(const unsigned *)value));
        break;
    case VALUE_POINT:
        json_begin_array(json, name);
        write_number(json, NULL, ((const report_point *)value)->at);
        json_write_integer(json, NULL, ((const report_point *)value)->bytes);
        json_end_array(json);
        break;
    case VALUE_PATH:
        write_path(json, name, value);
        break;
    case VALUE_STEP_KINDS:
        write_step_kinds(json, name, value);
        break;
    case VALUE_FIRST:
        json_write_integer(json, name, ((const integer_list *)value)->items[0]);
        break;
    case VALUE_PAIRS:
        json_begin_object(json, name);
        ARRAY_EACH (member, *(const pair_list *)value)
            json_write_encoded(json, member->name, member->json);
        json_end_object(json);
        break;
    case VALUE_PARTS:
        json_begin_object(json, name);
        for (books_part part = 0; part < BOOKS_PARTS; part++)
            json_write_integer(json, books_part_name(part), ((const int64_t *)value)[part]);
        json_end_object(json);
        break;
    case VALUE_PIECES:
        if (job->place < WITH_PIECES)
            write_pieces(job, name, list_at(value));
        break;
    case VALUE_STACK:
        write_stack(job, name, value);
        break;
    case VALUE_OBJECT:
        write_object(job, name, field->fields, value);
        break;
    }
}

static void write_list(writing job, const json_field *field, const char *owner) {
    any_list list = list_at(owner + field->offset);
    job.more = field->is_plain ? NULL : job.more;
    json_begin_array(job.json, field->name);
    for (size_t i = 0; i < list.count; i++) {
        job.place = owner == (const char *)job.report ? i : job.place;
        write_value(&job, NULL, field, list.items + i * field->item_size);
    }
    json_end_array(job.json);
}

static void write_members(writing *job, const json_field *fields, const void *owner) {
    for (const json_field *field = fields; field->name; field++) {
        if (!is_written(field, owner))
            continue;
        if (job->more && field->fields == survivor_fields)
            job->more->replace_outlived(job->json, owner);
        else if (field->item_size)
            write_list(*job, field, owner);
        else
            write_value(job, field->name, field, (const char *)owner + field->offset);
    }
}

static void write_object(writing *job, const char *name, const json_field *fields,
                         const void *object) {
    const json_additions *more = job->more;
    json_begin_object(job->json, name);
    write_members(job, fields, object);
    if (more && fields == finding_fields)
        more->add_to_finding(job->json, job->report, object);
    if (more && fields == failure_fields)
        more->add_to_failure(job->json, more->index, object);
    if (more && fields == peak_fields)
        more->add_to_peak(job->json, more->index, object);
    if (more && fields == frame_fields)
        more->add_to_frame(job->json, object);
    json_end_object(job->json);
}

// A summary of a finding, which is not read again.
static void write_missing(json_writer *json, const report_missing *old) {
    const report_finding *finding = &old->finding;
    json_begin_object(json, NULL);
    json_write_text(json, "verdict", verdict_name(finding->verdict));
    json_write_text(json, "fingerprint", fingerprint_format(finding->fingerprint).text);
    json_write_text(json, "memory", memory_name(finding->memory));
    json_write_integer(json, "bytes", finding->bytes > 0 ? finding->bytes : 0);
    write_path(json, "held_by", &finding->held_by);
    if (old->hidden_because)
        json_write_text(json, "because", old->hidden_because);
    json_end_object(json);
}

static void write_baseline(json_writer *json, const sweep_report *report) {
    if (!report->baseline.sweep)
        return;
    json_begin_object(json, "baseline");
    json_write_text(json, "sweep", report->baseline.sweep);
    for (int hidden = 0; hidden < 2; hidden++) {
        json_begin_array(json, hidden ? "not_seen" : "gone");
        ARRAY_EACH (old, report->baseline.missing)
            if ((old->hidden_because != NULL) == hidden)
                write_missing(json, old);
        json_end_array(json);
    }
    json_end_object(json);
}

void json_write_report(json_writer *json, const sweep_report *report, const json_additions *more) {
    json_begin_object(json, NULL);
    json_write_integer(json, "format", REPORT_FORMAT);
    write_members(&(writing){.json = json, .report = report, .more = more}, report_fields, report);
    write_baseline(json, report);
    if (more)
        more->add_to_report(json, report);
    json_end_object(json);
}

void json_render(const sweep_report *report, FILE *out) {
    json_write_report(&(json_writer){.out = out}, report, NULL);
    fputc('\n', out);
}
