#include "report/json_reader.h"

#include <stdlib.h>
#include <string.h>

#include "report/fingerprint.h"
#include "util/json.h"
#include "util/memory.h"
#include "util/steps.h"

typedef struct {
    sweep_report report;  // First, so that report_free finds the rest.
    ARRAY(void *) blocks; // All that the report points to.
    frame_list frames;    // Of the peak that is being read.
    bool invalid;
} stored_report;

static void *keep(stored_report *store, void *block) {
    return *ARRAY_APPEND(store->blocks) = block;
}

// Sets each item of `list` to what `read` makes of that item of the JSON array or object.
#define READ_LIST(store, list, array, read)                                                   \
    do {                                                                                      \
        const cJSON *all = (array);                                                           \
        size_t length = (size_t)cJSON_GetArraySize(all);                                      \
        (list).items = length ? keep(store, memory_new(length, sizeof *(list).items)) : NULL; \
        for (const cJSON *each = length ? all->child : NULL; each; each = each->next)         \
            (list).items[(list).count++] = read(store, each);                                 \
    } while (false)

static const char *read_text(stored_report *store, const cJSON *item) {
    return cJSON_IsString(item) ? keep(store, memory_copy_valid(item->valuestring)) : "";
}

static const char *text_in(stored_report *store, const cJSON *object, const char *key) {
    return read_text(store, json_get(object, key));
}

static const char *text_or_null(stored_report *store, const cJSON *object, const char *key) {
    return cJSON_IsString(json_get(object, key)) ? text_in(store, object, key) : NULL;
}

static text_list read_texts(stored_report *store, const cJSON *array) {
    text_list texts = {0};
    READ_LIST(store, texts, array, read_text);
    return texts;
}

static path_step read_step(stored_report *store, const cJSON *item) {
    return step_read(read_text(store, item), NULL);
}

static holder_path read_path(stored_report *store, const cJSON *array) {
    holder_path path = {0};
    READ_LIST(store, path, array, read_step);
    return path;
}

static holder_path read_held_by(stored_report *store, const cJSON *owner) {
    holder_path path = read_path(store, json_get(owner, "held_by"));
    text_list kinds = read_texts(store, json_get(owner, "step_kinds"));
    for (size_t i = 0; i < path.count && i < kinds.count; i++)
        path.items[i] = step_read(path.items[i].text, kinds.items[i]);
    return path;
}

static int64_t read_integer(stored_report *store, const cJSON *item) {
    (void)store;
    return json_as_integer(item, 0);
}

static integer_list read_integers(stored_report *store, const cJSON *array) {
    integer_list integers = {0};
    READ_LIST(store, integers, array, read_integer);
    return integers;
}

static int64_t milliseconds(const cJSON *seconds, int64_t fallback) {
    return json_as_integer(seconds, -1) < 0 ? fallback
                                            : (int64_t)(seconds->valuedouble * 1000 + 0.5);
}

static report_point read_point_at_run(stored_report *store, const cJSON *row) {
    return (report_point){read_integer(store, cJSON_GetArrayItem(row, 0)),
                          read_integer(store, cJSON_GetArrayItem(row, 1))};
}

static report_point read_point_in_time(stored_report *store, const cJSON *row) {
    return (report_point){milliseconds(cJSON_GetArrayItem(row, 0), 0),
                          read_integer(store, cJSON_GetArrayItem(row, 1))};
}

static point_list read_over_time(stored_report *store, const cJSON *object) {
    point_list points = {0};
    READ_LIST(store, points, json_get(object, "over_time"), read_point_in_time);
    return points;
}

static memory_kind read_memory(stored_report *store, const cJSON *object) {
    for (memory_kind memory = 0; memory <= MEMORY_HOST; memory++)
        if (memory != MEMORY_KINDS && strcmp(json_text(object, "memory"), memory_name(memory)) == 0)
            return memory;
    store->invalid = true;
    return MEMORY_DEVICE;
}

static verdict read_verdict(stored_report *store, const cJSON *finding) {
    for (verdict which = 0; which <= VERDICT_ORPHAN; which++)
        if (strcmp(json_text(finding, "verdict"), verdict_name(which)) == 0)
            return which;
    store->invalid = true;
    return VERDICT_LEAK;
}

static run_status read_status(stored_report *store, const cJSON *run) {
    for (run_status status = 0; status <= STATUS_RUNNING; status++)
        if (strcmp(json_text(run, "status"), status_name(status)) == 0)
            return status;
    store->invalid = true;
    return STATUS_FINISHED;
}

static report_result read_result(const cJSON *report) {
    for (report_result result = 0; result < RESULT_UNJUDGED; result++)
        if (strcmp(json_text(report, "result"), result_name(result)) == 0)
            return result;
    return RESULT_UNJUDGED;
}

static pair read_pair(stored_report *store, const cJSON *member) {
    char *json = cJSON_PrintUnformatted(member);
    pair read = {keep(store, memory_copy_valid(member->string ? member->string : "")),
                 json ? keep(store, json) : "null"};
    return read;
}

static pair_list read_pairs(stored_report *store, const cJSON *object) {
    pair_list pairs = {0};
    READ_LIST(store, pairs, object, read_pair);
    return pairs;
}

static content read_content(stored_report *store, const cJSON *part) {
    return (content){text_in(store, part, "what"), json_integer(part, "bytes", 0)};
}

static content_list read_contents(stored_report *store, const cJSON *owner) {
    content_list contents = {0};
    READ_LIST(store, contents, json_get(owner, "contains"), read_content);
    return contents;
}

static report_frame read_frame(stored_report *store, const cJSON *frame) {
    return (report_frame){.function = text_in(store, frame, "function"),
                          .file = text_in(store, frame, "file"),
                          .module = text_or_null(store, frame, "module"),
                          .line = json_integer(frame, "line", 0),
                          .library = json_flag(frame, "library")};
}

static frame_list read_stack(stored_report *store, const cJSON *owner, const char *key) {
    frame_list frames = {0};
    READ_LIST(store, frames, json_get(owner, key), read_frame);
    return frames;
}

static report_survivor read_survivor(stored_report *store, const cJSON *left) {
    return (report_survivor){.count = json_integer(left, "count", 0),
                             .bytes = json_integer(left, "bytes", 0),
                             .memory = read_memory(store, left),
                             .allocated_at = read_stack(store, left, "allocated_at")};
}

static report_run read_run(stored_report *store, const cJSON *json) {
    report_run run = {
        .id = text_in(store, json, "id"),
        .name = text_in(store, json, "name"),
        .tool = text_in(store, json, "tool"),
        .parent = text_or_null(store, json, "parent"),
        .status = read_status(store, json),
        .inferred = json_flag(json, "inferred"),
        .params = read_pairs(store, json_get(json, "params")),
        .labels = read_pairs(store, json_get(json, "labels")),
        .started_ms = milliseconds(json_get(json, "started_at_seconds"), ABSENT),
        .peak_bytes = json_integer(json, "peak_bytes", 0),
        .carried_bytes = json_integer(json, "carried_bytes", 0),
        .reserve_bytes = json_integer(json, "reserve_bytes", 0),
    };
    READ_LIST(store, run.outlived, json_get(json, "outlived"), read_survivor);
    return run;
}

static report_process read_process(stored_report *store, const cJSON *json) {
    report_process process = {.pids = read_integers(store, json_get(json, "pids")),
                              .host = text_in(store, json, "host"),
                              .command = text_in(store, json, "command"),
                              .ended = json_flag(json, "ended")};
    if (json && process.pids.count == 0) {
        process.pids = (integer_list){keep(store, memory_new(1, sizeof(int64_t))), 1};
        process.pids.items[0] = json_integer(json, "pid", 0);
    }
    return process;
}

static source_edit read_edit(stored_report *store, const cJSON *json) {
    return (source_edit){text_in(store, json, "file"), json_integer(json, "line", 0),
                         text_in(store, json, "before"), text_in(store, json, "after"),
                         text_in(store, json, "encoding")};
}

static report_alias read_alias(stored_report *store, const cJSON *json) {
    report_alias alias = {0};
    if (!fingerprint_parse(read_text(store, json), &alias.fingerprint))
        store->invalid = true;
    return alias;
}

static report_finding read_finding(stored_report *store, const cJSON *json) {
    const cJSON *suppressed = json_get(json, "suppressed");
    const cJSON *over_cap = json_get(json, "over_cap");
    const cJSON *inside = json_get(json, "stored_in");
    report_finding finding = {
        .verdict = read_verdict(store, json),
        .memory = read_memory(store, json),
        .device = json_integer(json, "device", ABSENT),
        .ranks = read_integers(store, json_get(json, "ranks")),
        .workers = json_integer(json, "workers", 0),
        .limit_bytes = json_integer(json, "limit_bytes", 0),
        .bytes = json_integer(json, "bytes", 0),
        .bytes_per_run = json_integer(json, "bytes_per_run", 0),
        .runs = read_texts(store, json_get(json, "runs")),
        .over_time = read_over_time(store, json),
        .out_of_memory = json_flag(json, "out_of_memory"),
        .within_run = json_flag(json, "within_run"),
        .bytes_per_second = json_integer(json, "bytes_per_second", ABSENT),
        .bytes_per_step = json_integer(json, "bytes_per_step", ABSENT),
        .bytes_per_item = json_integer(json, "bytes_per_item", 0),
        .measured_ms = milliseconds(json_get(json, "measured_at_seconds"), 0),
        .bytes_per_1000_allocations = json_integer(json, "bytes_per_1000_allocations", 0),
        .exhausts_in_seconds = json_integer(json, "exhausts_in_seconds", ABSENT),
        .exhausts_at_run = json_integer(json, "exhausts_at_run", ABSENT),
        .bounded_by = text_or_null(store, json, "bounded_by"),
        .held_by = read_held_by(store, json),
        .notes = read_texts(store, json_get(json, "notes")),
        .cut = json_integer(json, "cut", ABSENT),
        .contains = read_contents(store, json),
        .frees_bytes = json_integer(json, "frees_bytes", ABSENT),
        .pins_bytes = json_integer(json, "pins_bytes", 0),
        .gc_helps = json_flag(json, "gc_helps"),
        .inferred_from = text_or_null(store, json, "inferred_from"),
        .allocated_at = read_stack(store, json, "allocated_at"),
        .allocated_inside = read_stack(store, json, "allocated_inside"),
        .advice = text_in(store, json, "advice"),
        .stored_at = read_frame(store, json_get(json, "stored_at")),
        .stored_in = {text_in(store, inside, "file"), json_integer(inside, "line", 0),
                      text_in(store, inside, "function"), text_in(store, inside, "package"),
                      text_in(store, inside, "version")},
        .process = read_process(store, json_get(json, "process")),
        .gates = json_flag(json, "gates"),
        .suppressed = {json_integer(suppressed, "line", 0), text_in(store, suppressed, "reason"),
                       text_or_null(store, suppressed, "file")},
        .over_cap = {json_integer(over_cap, "line", 0), json_integer(over_cap, "max_bytes", 0)},
    };
    if (!fingerprint_parse(json_text(json, "fingerprint"), &finding.fingerprint))
        store->invalid = true;
    READ_LIST(store, finding.aliases, json_get(json, "aliases"), read_alias);
    READ_LIST(store, finding.timeline, json_get(json, "timeline"), read_point_at_run);
    READ_LIST(store, finding.also_held_by, json_get(json, "also_held_by"), read_path);
    READ_LIST(store, finding.edits, json_get(json, "edits"), read_edit);
    return finding;
}

static report_holder read_holder(stored_report *store, const cJSON *json) {
    return (report_holder){.held_by = read_held_by(store, json),
                           .bytes = json_integer(json, "bytes", 0),
                           .advice = text_in(store, json, "advice"),
                           .contains = read_contents(store, json),
                           .pins_bytes = json_integer(json, "pins_bytes", 0)};
}

static report_frame read_frame_index(stored_report *store, const cJSON *json) {
    size_t index = (size_t)json_as_integer(json, -1);
    store->invalid |= index >= store->frames.count;
    return index < store->frames.count ? store->frames.items[index] : (report_frame){0};
}

static report_piece read_piece(stored_report *store, const cJSON *json) {
    report_piece piece = {.bytes = json_integer(json, "bytes", 0),
                          .what = text_in(store, json, "what"),
                          .held_by = read_held_by(store, json),
                          .module = text_in(store, json, "module")};
    READ_LIST(store, piece.allocated_at, json_get(json, "stack"), read_frame_index);
    return piece;
}

static report_avoidable read_avoidable(stored_report *store, const cJSON *json) {
    report_avoidable item = {.bytes = json_integer(json, "bytes", 0),
                             .held_by = read_held_by(store, json),
                             .stored_at = read_frame(store, json_get(json, "stored_at")),
                             .advice = text_in(store, json, "advice")};
    READ_LIST(store, item.edits, json_get(json, "edits"), read_edit);
    return item;
}

static report_trade_off read_trade_off(stored_report *store, const cJSON *json) {
    return (report_trade_off){json_integer(json, "bytes", 0), text_in(store, json, "advice")};
}

static report_peak read_peak(stored_report *store, const cJSON *json) {
    report_peak peak = {
        .memory = read_memory(store, json),
        .device = json_integer(json, "device", ABSENT),
        .pid = json_integer(json, "pid", 0),
        .rank = json_integer(json, "rank", ABSENT),
        .run = text_or_null(store, json, "run"),
        .step = json_integer(json, "step", ABSENT),
        .at_ms = milliseconds(json_get(json, "at_seconds"), ABSENT),
        .bytes = json_integer(json, "bytes", 0),
        .capacity_bytes = json_integer(json, "capacity_bytes", ABSENT),
        .sampled = json_flag(json, "sampled"),
        .at = read_stack(store, json, "at"),
        .contains = read_contents(store, json),
        .batch_percent = json_integer(json, "batch_percent", ABSENT),
        .over_time = read_over_time(store, json),
        .baseline_bytes = ABSENT,
    };
    store->frames = read_stack(store, json, "frames");
    READ_LIST(store, peak.pieces, json_get(json, "pieces"), read_piece);
    READ_LIST(store, peak.avoidable, json_get(json, "avoidable"), read_avoidable);
    READ_LIST(store, peak.trade_offs, json_get(json, "trade_offs"), read_trade_off);
    return peak;
}

static report_failure read_failure(stored_report *store, const cJSON *json) {
    report_failure event = {
        .run = text_or_null(store, json, "run"),
        .device = json_integer(json, "device", 0),
        .requested_bytes = json_integer(json, "requested_bytes", 0),
        .capacity_bytes = json_integer(json, "capacity_bytes", 0),
        .this_run_bytes = json_integer(json, "this_run_bytes", 0),
        .earlier_runs_bytes = json_integer(json, "earlier_runs_bytes", 0),
        .setup_bytes = json_integer(json, "setup_bytes", 0),
        .reserve_bytes = json_integer(json, "reserve_bytes", 0),
        .other_bytes = json_integer(json, "other_bytes", ABSENT),
        .limit_bytes = json_integer(json, "limit_bytes", ABSENT),
        .allocated_at = read_stack(store, json, "allocated_at"),
    };
    READ_LIST(store, event.holders, json_get(json, "holders"), read_holder);
    if (json_get(json, "in_use"))
        event.in_use = read_peak(store, json_get(json, "in_use"));
    // The first release had advice only for each holder.
    const cJSON *largest = cJSON_GetArrayItem(json_get(json, "holders"), 0);
    event.advice = text_in(store, json_get(json, "advice") ? json : largest, "advice");
    return event;
}

static report_books read_books(stored_report *store, const cJSON *json) {
    report_books books = {.pid = json_integer(json, "pid", 0),
                          .rank = json_integer(json, "rank", ABSENT),
                          .device = json_integer(json, "device", 0),
                          .at_ms = milliseconds(json_get(json, "at_seconds"), 0),
                          .reconciled = json_flag(json, "reconciled"),
                          .bytes = json_integer(json, "bytes", 0)};
    for (books_part part = 0; part < BOOKS_PARTS; part++)
        books.parts[part] =
            read_integer(store, json_get(json_get(json, "parts"), books_part_name(part)));
    return books;
}

static report_unused_rule read_unused_rule(stored_report *store, const cJSON *json) {
    return (report_unused_rule){json_integer(json, "line", 0), text_in(store, json, "rule")};
}

sweep_report *report_from_json(const cJSON *json) {
    if (json_integer(json, "format", 0) != REPORT_FORMAT)
        return NULL;
    stored_report *store = memory_new(1, sizeof *store);
    sweep_report *report = &store->report;
    *report = (sweep_report){
        .sweep = text_in(store, json, "sweep"),
        .tolerance_bytes = json_integer(json, "tolerance_bytes", 0),
        .memory = read_memory(store, json),
        .cut_short = json_flag(json, "cut_short"),
        .crashed = json_flag(json, "crashed"),
        .still_running = json_flag(json, "still_running"),
        .over_time = read_over_time(store, json),
        .blind_spots = read_texts(store, json_get(json, "blind_spots")),
        .unjudged_because = read_texts(store, json_get(json, "unjudged_because")),
        .result = read_result(json),
    };
    READ_LIST(store, report->runs, json_get(json, "runs"), read_run);
    READ_LIST(store, report->findings, json_get(json, "findings"), read_finding);
    READ_LIST(store, report->out_of_memory, json_get(json, "out_of_memory"), read_failure);
    READ_LIST(store, report->peaks, json_get(json, "peaks"), read_peak);
    READ_LIST(store, report->books, json_get(json, "books"), read_books);
    READ_LIST(store, report->unused_suppressions, json_get(json, "unused_suppressions"),
              read_unused_rule);
    if (!store->invalid)
        return report;
    report_free(report);
    return NULL;
}

void report_free(sweep_report *report) {
    stored_report *store = (stored_report *)report;
    if (!store)
        return;
    ARRAY_EACH (block, store->blocks)
        free(*block);
    free((void *)store->blocks.items);
    free(store);
}
