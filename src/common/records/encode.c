#include "records/encode.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

typedef struct {
    char *out;
    size_t capacity;
    size_t length;
} line;

static void put_bytes(line *to, const char *bytes, size_t size) {
    if (to->length + size <= to->capacity)
        memcpy(to->out + to->length, bytes, size);
    to->length += size;
}

static void put(line *to, const char *text) {
    put_bytes(to, text, strlen(text));
}

static void put_integer(line *to, const char *before, int64_t value) {
    char digits[20]; // By hand, since sprintf would be most of what a record costs.
    char *first = digits + sizeof digits;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--first = '-';
    put(to, before);
    put_bytes(to, first, (size_t)(digits + sizeof digits - first));
}

static void put_text(line *to, const char *before, const char *text) {
    put(to, before);
    put(to, "\"");
    uint32_t character = 0;
    char escape[16];
    for (size_t step = 0; *text; text += step ? step : 1) {
        step = text_decode(text, &character);
        if (step == 0)
            put_bytes(to, escape, (size_t)sprintf(escape, "\\\\x%02x", (unsigned char)*text));
        else if (character < ' ' || character == '"' || character == '\\')
            put_bytes(to, escape, (size_t)sprintf(escape, "\\u%04x", (unsigned)character));
        else
            put_bytes(to, text, step);
    }
    put(to, "\"");
}

static void put_value(line *to, field_kind kind, const void *value) {
    const integer_list *integers = value;
    const text_list *texts = value;
    const pair_list *pairs = value;
    if (kind == field_kind_integer || kind == field_kind_optional) {
        put_integer(to, "", *(const int64_t *)value);
    } else if (kind == field_kind_flag) {
        put(to, *(const bool *)value ? "true" : "false");
    } else if (kind == field_kind_text) {
        put_text(to, "", *(const text_field *)value);
    } else {
        put(to, kind == field_kind_pairs ? "{" : "[");
        for (size_t i = 0; kind == field_kind_integers && i < integers->count; i++)
            put_integer(to, i ? "," : "", integers->items[i]);
        for (size_t i = 0; kind == field_kind_texts && i < texts->count; i++)
            put_text(to, i ? "," : "", texts->items[i]);
        for (size_t i = 0; kind == field_kind_pairs && i < pairs->count; i++) {
            put_text(to, i ? "," : "", pairs->items[i].name);
            put(to, ":");
            put(to, pairs->items[i].json);
        }
        put(to, kind == field_kind_pairs ? "}" : "]");
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): it is written through `to`.
size_t record_encode(const record *entry, char *out, size_t capacity) {
    line to = {out, capacity, 0};
    put_text(&to, "{\"type\":", record_name(entry->type));
    for (const record_field *field = record_fields(entry->type); field->name; field++) {
        const void *value = (const char *)&entry->about + field->offset;
        if (field->kind == field_kind_text && !*(const text_field *)value)
            continue;
        put_text(&to, ",", field->name);
        put(&to, ":");
        put_value(&to, field->kind, value);
    }
    put_bytes(&to, "}\n", sizeof "}\n");
    return to.length - 1;
}
