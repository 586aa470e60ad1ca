#include "report/cpp_name.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "util/memory.h"

static bool is_in_word(char letter) {
    return isalnum((unsigned char)letter) || letter == '_';
}

// Of an operator's name, whose signs and spaces are no brackets and end no result. Otherwise zero.
static size_t operator_length(const char *at) {
    size_t length = strlen("operator");
    if (!TEXT_STARTS(at, "operator") || is_in_word(at[length]))
        return 0;
    if (TEXT_STARTS(at + length, "()", "[]"))
        return length + 2;
    return length + (at[length] == ' ' ? strcspn(at + length, "(<") : strspn(at + length, "<>-="));
}

// Of what says nothing about which function it is. Otherwise zero.
static size_t filler_length(const char *at) {
    static const char unnamed[] = "(anonymous namespace)::";
    if (TEXT_STARTS(at, unnamed))
        return strlen(unnamed);
    if (TEXT_STARTS(at, " const") && !is_in_word(at[strlen(" const")]))
        return strlen(" const");
    return TEXT_STARTS(at, " &", " [", " <") ? 1 + strspn(at + 1, "&") : 0;
}

char *cpp_name_shorten(const char *function) {
    char *name = memory_copy_text(function);
    char *end = name;
    int depth = 0;
    for (const char *at = function; *at;) {
        size_t filler = filler_length(at);
        if (filler) {
            at += filler;
            continue;
        }
        size_t length = at > function && is_in_word(at[-1]) ? 0 : operator_length(at);
        if (length)
            end = depth ? end : mempcpy(end, at, length);
        else if (strchr("<([", *at))
            depth++;
        else if (depth)
            depth -= strchr(">)]", *at) != NULL;
        else if (*at == ' ')
            end = name; // That was its result.
        else
            *end++ = *at;
        at += length ? length : 1;
    }
    // The name of one that returns a function is inside brackets.
    *(end == name ? (char *)mempcpy(name, function, strlen(function)) : end) = '\0';
    return name;
}
