#include "report/fix.h"

#include <string.h>

#include "report/describe.h"
#include "util/memory.h"

enum { SHOWN_EDITS = 6 };

static bool is_at(const source_edit *edit, const char *file, int64_t line) {
    return edit->line == line && strcmp(edit->file, file) == 0;
}

static void write_code(char sign, const char *line, size_t length, size_t indent, FILE *out) {
    size_t blanks = strspn(line, " \t");
    fprintf(out, "\n    %c ", sign);
    for (size_t at = blanks < indent ? blanks : indent; at < length; at++)
        if (line[at] == '\t')
            fputs("    ", out);
        else
            fputc(line[at], out);
}

// Whether the line stays as it is, and only has others put before or after it.
static bool only_adds(const source_edit *edit) {
    const char *last = strrchr(edit->after, '\n');
    size_t length = strlen(edit->before);
    return last &&
           (strcmp(last + 1, edit->before) == 0 ||
            (strncmp(edit->after, edit->before, length) == 0 && edit->after[length] == '\n'));
}

// Edits of adjacent lines, as in a diff: what goes, and then what comes. What stays is unsigned.
static void write_hunk(const source_edit *first, const source_edit *end, FILE *out) {
    size_t indent = strspn(first->before, " \t");
    for (const source_edit *edit = first; edit < end; edit++)
        if (!only_adds(edit))
            write_code('-', edit->before, strlen(edit->before), indent, out);
    for (const source_edit *edit = first; edit < end; edit++)
        for (const char *line = edit->after; line;) {
            size_t length = strcspn(line, "\n");
            bool stays = only_adds(edit) && length == strlen(edit->before) &&
                         strncmp(line, edit->before, length) == 0;
            write_code(stays ? ' ' : '+', line, length, indent, out);
            line = line[length] ? line + length + 1 : NULL;
        }
}

char *fix_describe(const report_finding *finding) {
    phrase words;
    FILE *out = phrase_begin(&words);
    fputs(finding->advice, out);
    const source_edit *edits = finding->edits.items;
    size_t shown = finding->edits.count < SHOWN_EDITS ? finding->edits.count : SHOWN_EDITS;
    for (size_t first = 0, end = 1; first < shown; first = end++) {
        while (end < shown && is_at(&edits[end - 1], edits[end].file, edits[end].line - 1))
            end++;
        SCOPED char *place = describe_frame(
            &(report_frame){.function = "", .file = edits[first].file, .line = edits[first].line});
        if (first > 0 || !fix_quotes_store(finding))
            fprintf(out, "\nAt %s:", place);
        write_hunk(&edits[first], &edits[end], out);
    }
    if (finding->edits.count > shown)
        fputs("\n`gpuleak report --patch` has the rest.", out);
    return phrase_end(&words);
}

bool fix_quotes_store(const report_finding *finding) {
    return finding->edits.count && finding->stored_at.line > 0 &&
           is_at(finding->edits.items, finding->stored_at.file, finding->stored_at.line);
}
