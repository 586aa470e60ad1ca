#include "base/literals.h"

#include <string.h>

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum { DEEPEST_FIELD = 16 };

// The length of its prefix, such as the f of f"…". Negative if no string begins here.
static int string_prefix(const char *at) {
    int length = 0;
    while (length < 2 && at[length] && strchr("bfrtuBFRTU", at[length]))
        length++;
    return at[length] == '"' || at[length] == '\'' ? length : -1;
}

// From Python 3.12, a field of an f-string may have strings in the same quotes, and line ends.
static piece string_at(char *at, int depth) {
    size_t prefix = (size_t)string_prefix(at);
    bool has_fields = depth < DEEPEST_FIELD && strspn(at, "bruBRU") < prefix;
    const char *quote = at + prefix;
    size_t marks = quote[1] == *quote && quote[2] == *quote ? 3 : 1;
    piece found = {PIECE_STRING, at + prefix + marks, NULL, NULL};
    size_t fields = 0;
    for (at = found.start; *at;) {
        if (!fields && strncmp(at, quote, marks) == 0)
            return (piece){PIECE_STRING, found.start, at, at + marks};
        if (!fields && marks == 1 && *at == '\n')
            break;
        if (fields && string_prefix(at) >= 0) {
            at = string_at(at, depth + 1).next;
        } else if (*at == '\\' && at[1] && at[1] != '{') {
            at += at[1] == '\r' && at[2] == '\n' ? 3 : 2;
        } else if (!fields && *at == '{' && at[1] == '{') {
            at += 2;
        } else {
            fields += has_fields && *at == '{';
            fields -= fields && *at == '}';
            at++;
        }
    }
    found.end = found.next = at;
    return found;
}

piece literals_piece_at(char *at, language written_in) {
    if (string_prefix(at) >= 0)
        return string_at(at, 0);
    bool is_c = written_in == LANGUAGE_C;
    if (is_c && strncmp(at, "/*", 2) == 0) {
        char *end = strstr(at + 2, "*/");
        return end ? (piece){PIECE_COMMENT, at + 2, end, end + 2}
                   : (piece){PIECE_COMMENT, at + 2, strchr(at, '\0'), strchr(at, '\0')};
    }
    if (is_c ? strncmp(at, "//", 2) == 0 : *at == '#') {
        char *end = strchrnul(at, '\n');
        return (piece){PIECE_COMMENT, at + 1 + is_c, end, end};
    }
    size_t length = strspn(at, WORD);
    char *end = at + (length ? length : 1);
    return (piece){PIECE_CODE, at, end, end};
}

char *literals_statement_end(char *code, language written_in) {
    size_t open = 0;
    bool is_continued = false;
    while (*code) {
        char first = *code;
        code = literals_piece_at(code, written_in).next;
        if (first == '\n' && !open && !is_continued)
            break;
        open += strchr("([{", first) != NULL;
        open -= open && strchr(")]}", first);
        is_continued = first == '\\' || (is_continued && first == '\r');
    }
    return code;
}
