#include "journal/decode.h"

#include "earlier/files.h"
#include "util/json.h"
#include "util/memory.h"
#include "util/steps.h"

typedef struct {
    arena *kept;
    arena *passing;
    bool is_sound;
} decoding;

static const cJSON *first_item(const cJSON *array) {
    return cJSON_IsArray(array) ? array->child : NULL;
}

#define EACH_ITEM(item, array) \
    for (const cJSON *(item) = first_item(array); item; (item) = (item)->next)

static size_t size_of(const cJSON *json) {
    return (size_t)cJSON_GetArraySize(json);
}

static const char *read_text(decoding *job, const cJSON *json) {
    return arena_text(job->kept, cJSON_IsString(json) ? json->valuestring : "");
}

static integer_list read_integers(decoding *job, const cJSON *json) {
    integer_list list = {0};
    LIST_RESERVE(job->passing, list, size_of(json));
    EACH_ITEM (item, json)
        job->is_sound &= (LIST_ADD(list) = json_as_integer(item, INT64_MIN)) != INT64_MIN;
    return list;
}

static text_list read_texts(decoding *job, const cJSON *json) {
    text_list list = {0};
    LIST_RESERVE(job->kept, list, size_of(json));
    EACH_ITEM (item, json)
        LIST_ADD(list) = read_text(job, item);
    return list;
}

// A step is a row of its text and its kind. In the first release, it is the text alone.
static holder_path read_path(decoding *job, const cJSON *json) {
    holder_path path = {0};
    LIST_RESERVE(job->kept, path, size_of(json));
    EACH_ITEM (item, json) {
        const cJSON *text = first_item(item);
        LIST_ADD(path) = text ? step_read(read_text(job, text), cJSON_GetStringValue(text->next))
                              : step_read(read_text(job, item), NULL);
    }
    return path;
}

static pair pair_of(const char *name, const cJSON *value, arena *kept) {
    SCOPED char *json = cJSON_PrintUnformatted(value);
    return (pair){arena_text(kept, name), arena_text(kept, json)};
}

pair record_decode_pair(const char *name, const char *text, arena *kept) {
    return pair_of(name, &(cJSON){.type = cJSON_String, .valuestring = (char *)text}, kept);
}

pair_list record_decode_pairs(const cJSON *object, arena *kept) {
    pair_list list = {0};
    LIST_RESERVE(kept, list, size_of(object));
    for (const cJSON *item = cJSON_IsObject(object) ? object->child : NULL; item; item = item->next)
        if (!cJSON_IsObject(item) && !cJSON_IsArray(item))
            LIST_ADD(list) = pair_of(item->string, item, kept);
    return list;
}

static const char *text_in(decoding *job, const cJSON *json, const char *key) {
    return read_text(job, json_get(json, key));
}

static remedy read_remedy(decoding *job, const cJSON *json) {
    const cJSON *inside = json_get(json, "stored_in");
    remedy read = {.when = text_in(job, json, "when"),
                   .text = text_in(job, json, "text"),
                   .file = text_in(job, json, "file"),
                   .line = json_integer(json, "line", 0),
                   .function = text_in(job, json, "function"),
                   .keep = text_in(job, json, "keep"),
                   .stored_in = {text_in(job, inside, "file"), json_integer(inside, "line", 0),
                                 text_in(job, inside, "function"), text_in(job, inside, "package"),
                                 text_in(job, inside, "version")}};
    LIST_RESERVE(job->kept, read.edits, size_of(json_get(json, "edits")));
    EACH_ITEM (item, json_get(json, "edits")) {
        source_edit edit = {text_in(job, item, "file"), json_integer(item, "line", 0),
                            text_in(job, item, "before"), text_in(job, item, "after"),
                            text_in(job, item, "encoding")};
        job->is_sound &= edit.line > 0;
        LIST_ADD(read.edits) = edit;
    }
    return read;
}

static void read_fields(decoding *job, const cJSON *json, record_type type, void *out);

static void read_field(decoding *job, const cJSON *json, field_kind kind, void *out) {
    path_list *paths = out;
    content_list *contents = out;
    remedy_list *remedies = out;
    holder_list *holders = out;
    switch (kind) {
    case field_kind_integer:
    case field_kind_optional:
        *(int64_t *)out = json_as_integer(json, kind == field_kind_optional ? -1 : 0);
        break;
    case field_kind_flag:
        *(bool *)out = cJSON_IsTrue(json);
        break;
    case field_kind_text:
        *(text_field *)out = read_text(job, json);
        break;
    case field_kind_integers:
        *(integer_list *)out = read_integers(job, json);
        break;
    case field_kind_texts:
        *(text_list *)out = read_texts(job, json);
        break;
    case field_kind_pairs:
        *(pair_list *)out = record_decode_pairs(json, job->kept);
        break;
    case field_kind_path:
        *(holder_path *)out = read_path(job, json);
        break;
    case field_kind_paths:
        LIST_RESERVE(job->kept, *paths, size_of(json));
        EACH_ITEM (item, json)
            LIST_ADD(*paths) = read_path(job, item);
        break;
    case field_kind_contents:
        LIST_RESERVE(job->kept, *contents, size_of(json));
        EACH_ITEM (item, json)
            LIST_ADD(*contents) =
                (content){read_text(job, json_get(item, "what")), json_integer(item, "bytes", 0)};
        break;
    case field_kind_remedies:
        LIST_RESERVE(job->kept, *remedies, size_of(json));
        EACH_ITEM (item, json)
            LIST_ADD(*remedies) = read_remedy(job, item);
        break;
    case field_kind_holders:
        LIST_RESERVE(job->kept, *holders, size_of(json));
        EACH_ITEM (item, json)
            read_fields(job, item, record_type_holder, &LIST_ADD(*holders));
        break;
    }
}

static void read_fields(decoding *job, const cJSON *json, record_type type, void *out) {
    for (const record_field *field = record_fields(type); field && field->name; field++)
        read_field(job, json_get(json, field->name), field->kind, (char *)out + field->offset);
}

bool record_decode(const cJSON *json, arena *kept, arena *passing, record *out) {
    const char *name = json_text(json, "type");
    decoding job = {kept, passing, *name};
    memset(out, 0, sizeof *out);
    out->type = record_type_named(name);
    read_fields(&job, json, out->type, &out->about);
    earlier_upgrade_record(out);
    return job.is_sound;
}
