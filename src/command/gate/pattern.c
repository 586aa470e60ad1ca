#include "gate/pattern.h"

#include <string.h>

#include "base/text.h"
#include "util/memory.h"

static size_t separator_length(const char *text) {
    static const char *const separators[] = {" ", "\u00a0", "->", "→"};
    for (size_t i = 0; i < sizeof separators / sizeof *separators; i++)
        if (strncmp(text, separators[i], strlen(separators[i])) == 0)
            return strlen(separators[i]);
    return 0;
}

char *pattern_normalize(const char *text) {
    size_t capacity = strlen(text) * 4 + 1;
    char *normal = text_printable(memory_resize(NULL, capacity), capacity, text);
    char *out = normal;
    bool separated = false;
    for (const char *in = normal; *in;) {
        size_t skip = separator_length(in);
        if (skip) {
            in += skip;
            separated = true;
            continue;
        }
        if (separated && out > normal && *in != '.' && *in != '[')
            *out++ = ' ';
        separated = false;
        *out++ = *in++;
    }
    *out = '\0';
    return normal;
}

static bool in_a_name(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           (unsigned char)c >= 0x80;
}

static bool splits_a_name(const char *text, const char *at) {
    return at > text && in_a_name(at[-1]) && in_a_name(*at);
}

// The length of the text up to the next wildcard, or to the end.
static size_t literal_length(const char *pattern) {
    size_t length = 0;
    while (pattern[length] && pattern[length] != '*')
        length += strncmp(pattern + length, "[*]", 3) == 0 ? 3 : 1;
    return length;
}

// Taking the leftmost fit for each literal never loses a match, so there is no backtracking.
bool pattern_matches(const char *pattern, const char *text) {
    const char *at = text;
    for (bool first = true;; first = false) {
        size_t length = literal_length(pattern);
        bool last = pattern[length] == '\0';
        while (strncmp(at, pattern, length) != 0 || (first && splits_a_name(text, at)) ||
               (last && splits_a_name(text, at + length))) {
            if (!*at)
                return false;
            at++;
        }
        if (last)
            return true;
        at += length;
        pattern += length + 1;
    }
}
