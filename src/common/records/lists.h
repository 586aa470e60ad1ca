// The values, other than numbers and texts, that records and reports are made of.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Items that somebody else owns. Empty when zeroed.
#define LIST(type)    \
    struct {          \
        type *items;  \
        size_t count; \
    }

typedef LIST(int64_t) integer_list;
typedef LIST(const char *) text_list;

// clang-format off
#define STEP_KINDS(K) \
    K(GLOBAL, global)       /* __main__.results */ \
    K(CLASS, class)         /* __main__.TestModel, or: class Net */ \
    K(FRAME, frame)         /* train() */ \
    K(LOCAL, local)         /* local model */ \
    K(ATTRIBUTE, attribute) /* .optimizer */ \
    K(INTERNAL, internal)   /* .grad_fn: written like an attribute, but kept by native code. */ \
    K(FIELD, field)         /* ['loss'] */ \
    K(ITEM, item)           /* [*] */ \
    K(CACHED, cached)       /* Any entry of a functools cache. */ \
    K(CLOSURE, closure) \
    K(DEFAULT, default)     /* A default argument. */ \
    K(ENTRY, entry)         /* Of a table in the interpreter. */ \
    K(TEMPORARY, temporary) \
    K(UNNAMED, unnamed)     /* The text names the object that is reached. */ \
    K(CYCLE, cycle)         /* The object that a second holder's cycle starts from. */ \
    K(NATIVE, native)       /* The root of all that native code holds. */ \
    K(UNKNOWN, unknown) \
    K(UNTYPED, untyped)     /* Of the first release, and its text does not show its kind. */
// clang-format on

#define STEP_CONSTANT(constant, name) STEP_##constant,
typedef enum { STEP_KINDS(STEP_CONSTANT) } step_kind;

// One reference on the way from a root to the memory that it holds.
typedef struct {
    const char *text;
    step_kind kind;
} path_step;
typedef LIST(path_step) holder_path;
typedef LIST(holder_path) path_list;

// A member of a JSON object of scalars.
typedef struct {
    const char *name;
    const char *json; // The value as JSON writes it, so a text has its quotes.
} pair;
typedef LIST(pair) pair_list;

// A part of what a holder keeps, such as "optimizer state".
typedef struct {
    const char *what;
    int64_t bytes;
} content;
typedef LIST(content) content_list;

// One whole line of the user's source, and the lines to put in its place.
typedef struct {
    const char *file;
    int64_t line;
    const char *before;
    const char *after;
    const char *encoding; // Of the file. These texts are UTF-8 whatever it is.
} source_edit;
typedef LIST(source_edit) edit_list;

// A library's statement that makes a link.
typedef struct {
    const char *file;
    int64_t line; // Zero if it is not known.
    const char *function;
    const char *package;
    const char *version; // Empty if it is not known.
} library_line;

// What to do about a holder, should it get a certain verdict.
typedef struct {
    const char *when; // The verdict, or one of "growth", "full" and "any": see docs/formats.md.
    const char *text;
    edit_list edits;
    const char *file; // These three are of the statement that makes the link.
    int64_t line;     // Zero if that is not known.
    const char *function;
    const char *keep; // The reason in that statement's `# gpuleak: keep` comment, or empty.
    library_line stored_in;
} remedy;
typedef LIST(remedy) remedy_list;
