#include "report/json_reader.h"

#include <stdlib.h>

#include "report/fingerprint.h"
#include "report/json_fields.h"
#include "util/arena.h"
#include "util/json.h"
#include "util/steps.h"

typedef struct {
    sweep_report report; // First, so that report_free finds the rest.
    arena kept;          // All that the report points to.
    frame_list frames;   // Of the peak that is being read.
    bool invalid;
} stored_report;

// An empty list has no items, as when it is zeroed.
static void *room_for(stored_report *store, const cJSON *array, size_t item_size) {
    size_t count = (size_t)cJSON_GetArraySize(array);
    return count ? arena_new(&store->kept, count, item_size) : NULL;
}

static const char *read_text(stored_report *store, const cJSON *json) {
    return arena_text(&store->kept, cJSON_GetStringValue(json) ?: "");
}

static int64_t read_number(const json_field *field, const cJSON *json) {
    int64_t missing = field->presence == IF_KNOWN ? ABSENT : 0;
    if (!field->in_seconds)
        return json_as_integer(json, missing);
    return !json || json_as_integer(json, -1) < 0 ? missing
                                                  : (int64_t)(json->valuedouble * 1000 + 0.5);
}

// A report with no known result is not judged. Any other name is needed, if its object is there.
static unsigned read_name(stored_report *store, value_kind kind, const cJSON *owner,
                          const char *name) {
    for (unsigned value = 0; *name && json_name_of(kind, value); value++)
        if (strcmp(name, json_name_of(kind, value)) == 0)
            return value;
    store->invalid |= owner && kind != VALUE_RESULT;
    return kind == VALUE_RESULT ? RESULT_UNJUDGED : 0;
}

static void read_path(stored_report *store, const cJSON *json, holder_path *path) {
    path->items = room_for(store, json, sizeof *path->items);
    const cJSON *step = NULL;
    cJSON_ArrayForEach (step, json)
        LIST_ADD(*path) = step_read(read_text(store, step), NULL);
}

static void read_step_kinds(const cJSON *json, holder_path *path) {
    const cJSON *kind = json ? json->child : NULL;
    for (size_t i = 0; kind && i < path->count; i++, kind = kind->next)
        path->items[i] = step_read(path->items[i].text, cJSON_GetStringValue(kind));
}

static void read_pairs(stored_report *store, const cJSON *json, pair_list *pairs) {
    pairs->items = room_for(store, json, sizeof *pairs->items);
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, json) {
        // It stays as it is, since the writer spells out invalid UTF-8 in the way that JSON needs.
        SCOPED char *printed = cJSON_PrintUnformatted(member);
        LIST_ADD(*pairs) =
            (pair){arena_text(&store->kept, member->string ?: ""),
                   printed ? arena_copy(&store->kept, printed, strlen(printed) + 1, 1) : "null"};
    }
}

static void read_stack(stored_report *store, const cJSON *json, frame_list *stack) {
    stack->items = room_for(store, json, sizeof *stack->items);
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, json) {
        size_t index = (size_t)json_as_integer(item, -1);
        if (index < store->frames.count)
            LIST_ADD(*stack) = store->frames.items[index];
        else
            store->invalid = true;
    }
}

static void read_object(stored_report *store, const json_field *fields, const cJSON *owner,
                        char *object);
static void read_list(stored_report *store, const json_field *field, const cJSON *array, void *out);

#define OBJECTS(type, its_fields) \
    (&(json_field){.kind = VALUE_OBJECT, .item_size = sizeof(type), .fields = (its_fields)})

// `json` is a member or an item of `owner`. Either is NULL if it is missing.
static void read_value(stored_report *store, const json_field *field, const cJSON *owner,
                       const cJSON *json, void *out) {
    const char *text = cJSON_GetStringValue(json);
    switch (field->kind) {
    case VALUE_INTEGER:
        *(int64_t *)out = read_number(field, json);
        break;
    case VALUE_FLAG:
        *(bool *)out = cJSON_IsTrue(json);
        break;
    case VALUE_TEXT:
        if (text || field->presence != IF_SET || field->item_size)
            *(const char **)out = read_text(store, json);
        break;
    case VALUE_FINGERPRINT:
        store->invalid |= !fingerprint_parse(text ?: "", out);
        break;
    case VALUE_MEMORY ... VALUE_MEASURE:
        *(unsigned *)out = read_name(store, field->kind, owner, text ?: "");
        break;
    case VALUE_POINT:
        *(report_point *)out = (report_point){read_number(field, cJSON_GetArrayItem(json, 0)),
                                              json_as_integer(cJSON_GetArrayItem(json, 1), 0)};
        break;
    case VALUE_PATH:
        read_path(store, json, out);
        break;
    case VALUE_STEP_KINDS:
        read_step_kinds(json, out);
        break;
    case VALUE_FIRST:
        break;
    case VALUE_PAIRS:
        read_pairs(store, json, out);
        break;
    case VALUE_PARTS:
        for (books_part part = 0; part < BOOKS_PARTS; part++)
            ((int64_t *)out)[part] = json_integer(json, books_part_name(part), 0);
        break;
    case VALUE_PIECES:
        read_list(store, OBJECTS(report_frame, frame_fields), json_get(owner, "frames"),
                  &store->frames);
        read_list(store, OBJECTS(report_piece, piece_fields), json, out);
        break;
    case VALUE_STACK:
        read_stack(store, json, out);
        break;
    case VALUE_OBJECT:
        read_object(store, field->fields, json, out);
        break;
    }
}

static void read_list(stored_report *store, const json_field *field, const cJSON *array,
                      void *out) {
    any_list list = {room_for(store, array, field->item_size), 0};
    for (const cJSON *item = array && list.items ? array->child : NULL; item; item = item->next)
        read_value(store, field, array, item, list.items + list.count++ * field->item_size);
    memcpy(out, &list, sizeof list);
}

static void read_object(stored_report *store, const json_field *fields, const cJSON *owner,
                        char *object) {
    for (const json_field *field = fields; field->name; field++) {
        const cJSON *member = field->is_unread ? NULL : json_get(owner, field->name);
        if (field->item_size)
            read_list(store, field, member, object + field->offset);
        else
            read_value(store, field, owner, member, object + field->offset);
    }
}

sweep_report *report_from_json(const cJSON *json) {
    if (json_integer(json, "format", 0) != REPORT_FORMAT)
        return NULL;
    stored_report *store = memory_new(1, sizeof *store);
    read_object(store, report_fields, json, (char *)&store->report);
    if (!store->invalid)
        return &store->report;
    report_free(&store->report);
    return NULL;
}

void report_free(sweep_report *report) {
    stored_report *store = (stored_report *)report;
    if (store)
        arena_free(&store->kept);
    free(store);
}
