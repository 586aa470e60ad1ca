#include "report/cpp_name.h"

#include <string.h>

#include "base/text.h"
#include "util/memory.h"

// Of an operator's name, whose sign or space is no bracket and ends no result. Otherwise zero.
static size_t operator_length(const char *at) {
    size_t length = strlen("operator");
    if (!TEXT_STARTS(at, "operator"))
        return 0;
    if (TEXT_STARTS(at + length, "()", "[]"))
        return length + 2;
    return length + (at[length] == ' ' ? 1 : strspn(at + length, "<>-="));
}

// Of what says nothing about which function it is. Otherwise zero.
static size_t filler_length(const char *at) {
    static const char *const fillers[] = {"(anonymous namespace)::", " const", " &&", " &", " ["};
    for (size_t i = 0; i < sizeof fillers / sizeof *fillers; i++)
        if (TEXT_STARTS(at, fillers[i]))
            return strcspn(fillers[i], "[");
    return 0;
}

char *cpp_name_shorten(const char *function) {
    char *name = memory_copy_text(function);
    char *end = name;
    int depth = 0;
    for (const char *at = function; *at;) {
        if (filler_length(at)) {
            at += filler_length(at);
            continue;
        }
        size_t length = operator_length(at);
        if (length)
            end = depth ? end : mempcpy(end, at, length);
        else if (strchr("<([", *at))
            depth++;
        else if (depth)
            depth -= strchr(">)]", *at) != NULL;
        else if (*at == ' ' && at[1] != '<')
            end = name; // That was its result.
        else if (*at != ' ')
            *end++ = *at;
        at += length ? length : 1;
    }
    *end = '\0';
    return name;
}
