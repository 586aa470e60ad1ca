#include "util/steps.h"

#include <string.h>

const char *step_kind_name(step_kind kind) {
#define NAME(constant, name) #name,
    return (const char *const[]){STEP_KINDS(NAME)}[kind];
}

holder_path steps_to_cut(holder_path path, int64_t cut) {
    path.count = cut >= 0 && (size_t)cut < path.count ? (size_t)cut + 1 : path.count;
    return path;
}

static step_kind kind_by_text(const char *text) {
    if (*text == '.')
        return STEP_ATTRIBUTE;
    if (*text == '[')
        return strcmp(text, "[*]") == 0 ? STEP_ITEM : STEP_FIELD;
    if (strcmp(text, "native") == 0)
        return STEP_NATIVE;
    if (!*text || strcmp(text, "unknown") == 0)
        return STEP_UNKNOWN;
    return strchr(text, '(') ? STEP_FRAME : STEP_UNTYPED;
}

path_step step_read(const char *text, const char *kind) {
    for (step_kind each = 0; kind && each < STEP_UNTYPED; each++)
        if (strcmp(kind, step_kind_name(each)) == 0)
            return (path_step){text, each};
    return (path_step){text, kind_by_text(text)};
}
