// Every member of report.json, once, for its writer and its reader. docs/report.schema.json says
// what they mean.
#pragma once

#include "report/report.h"

typedef enum {
    VALUE_INTEGER,
    VALUE_FLAG,
    VALUE_TEXT,
    VALUE_FINGERPRINT,
    VALUE_MEMORY, // These six are enumerations, which JSON has by name.
    VALUE_VERDICT,
    VALUE_STATUS,
    VALUE_RESULT,
    VALUE_CHANGE,
    VALUE_MEASURE,
    VALUE_POINT,      // A row of two numbers.
    VALUE_PATH,       // The texts of its steps.
    VALUE_STEP_KINDS, // Of the path before it.
    VALUE_FIRST,      // Of the integers that follow in full, so it is not read.
    VALUE_PAIRS,
    VALUE_PARTS,  // Of the books, by name.
    VALUE_PIECES, // Of a peak. The member `frames` follows, with all that their stacks have.
    VALUE_STACK,  // Of a piece: indices into those frames.
    VALUE_OBJECT,
} value_kind;

typedef enum {
    ALWAYS,
    IF_KNOWN, // Left out if it is ABSENT, and read as that if it is missing.
    // Left out if it is zero, false, NULL or an empty list, and read as that if it is missing. An
    // object goes by its member that `is_key`.
    IF_SET,
} field_presence;

typedef struct json_field {
    const char *name; // NULL after the last.
    size_t offset;
    size_t item_size;                // Zero unless it is a LIST.
    const struct json_field *fields; // Of an object.
    value_kind kind;                 // Of each item, if it is a list.
    field_presence presence;
    bool (*is_written)(const void *owner); // Where `presence` cannot say it.
    bool is_key;
    bool in_seconds; // The struct has milliseconds.
    bool is_plain;   // The page adds nothing to it.
    bool is_unread;  // It is read as if it were missing.
} json_field;

// Any LIST. Copy one with memcpy, since each is a type of its own.
typedef LIST(char) any_list;

extern const json_field report_fields[], finding_fields[], failure_fields[], peak_fields[],
    piece_fields[], frame_fields[], survivor_fields[];

// Of a value of an enumeration. NULL after the last, and empty for a value that has no name.
const char *json_name_of(value_kind kind, unsigned value);
