#include "report/source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/secrets.h"
#include "base/text.h"
#include "util/memory.h"

enum { LARGEST_SOURCE = 16 << 20, LONGEST_LINE = 400 };

// Code can claim any file name, and opening a pipe or a device might block or have effects.
FILE *source_open(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
        status.st_size > LARGEST_SOURCE)
        return NULL;
    return fopen(path, "re");
}

static language language_of(const char *path) {
    const char *dot = strrchr(path, '.');
    bool is_c = dot && !strchr(dot, '/') && TEXT_STARTS(dot, ".c", ".h", ".inl", ".rs");
    return is_c ? LANGUAGE_C : LANGUAGE_PYTHON;
}

static char *copy_line(const char *text, int64_t index) {
    for (; index > 0 && *text; text++)
        index -= *text == '\n';
    return memory_format("%.*s", (int)strcspn(text, "\r\n"), text);
}

// Its secrets are told by its whole statement, which only the text before it can delimit.
static char *hidden_line(const char *path, int64_t number, bool *has_secret) {
    FILE *in = number > 0 ? source_open(path) : NULL;
    SCOPED char *text = NULL;
    bool is_read = in && getdelim(&text, &(size_t){0}, '\0', in) > 0;
    if (in)
        fclose(in);
    char *statement = is_read ? text : (char[]){""};
    int64_t index = number - 1;
    for (char *end = NULL; *statement; statement = end) {
        end = literals_statement_end(statement, language_of(path));
        int64_t lines = end[-1] != '\n';
        for (const char *at = statement; at < end; at++)
            lines += *at == '\n';
        if (index < lines) {
            *end = '\0';
            break;
        }
        index -= lines;
    }
    SCOPED char *real = copy_line(statement, index);
    secrets_hide_in_code(statement, language_of(path));
    char *shown = copy_line(statement, index);
    *has_secret = strcmp(real, shown) != 0;
    return shown;
}

bool source_has_secret(const char *path, int64_t line) {
    bool has_secret = false;
    free(hidden_line(path, line, &has_secret));
    return has_secret;
}

char *source_line(const report_frame *frame) {
    SCOPED char *line = hidden_line(frame->file, frame->library ? 0 : frame->line, &(bool){false});
    const char *start = line + strspn(line, " \t");
    size_t length = strlen(start);
    while (length > 0 && strchr(" \t", start[length - 1]))
        length--;
    char *code = memory_format("%.*s", length > LONGEST_LINE ? 0 : (int)length, start);
    for (char *tab = code; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return code;
}

char *source_path_under(const char *folder, const char *file) {
    SCOPED char *root = realpath(folder, NULL);
    SCOPED char *path = realpath(file, NULL);
    size_t length = root && strcmp(root, "/") != 0 ? strlen(root) : 0;
    bool inside = root && path && strncmp(path, root, length) == 0 && path[length] == '/';
    return inside ? memory_copy_text(path + length + 1) : NULL;
}
