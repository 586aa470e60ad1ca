// The report's edits as a unified diff. It is made from the files' own bytes, so that their line
// ends and encodings stay as they are.
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "base/warn.h"
#include "report/describe.h"
#include "report/render.h"
#include "report/source.h"
#include "util/index_map.h"
#include "util/memory.h"

enum { CONTEXT = 3 };

static const char byte_order_mark[] = "\xef\xbb\xbf";

typedef ARRAY(char *) line_list; // Each with its end.

// An edit, in the encoding of its file.
typedef struct {
    char *path;
    size_t index; // Of the line.
    char *after;
} change;
typedef ARRAY(change) change_list;

static line_list read_lines(const char *path) {
    line_list lines = {0};
    FILE *in = source_open(path);
    SCOPED char *line = NULL;
    for (size_t capacity = 0; in && getline(&line, &capacity, in) >= 0;)
        *ARRAY_APPEND(lines) = memory_copy_text(line);
    if (in)
        fclose(in);
    return lines;
}

static void free_lines(line_list lines) {
    ARRAY_EACH (line, lines)
        free(*line);
    free((void *)lines.items);
}

// NULL if the encoding is unknown here, or lacks a character.
static char *encode(const char *text, const char *encoding) {
    iconv_t converter = iconv_open(*encoding ? encoding : "utf-8", "utf-8");
    if ((intptr_t)converter == -1)
        return NULL;
    size_t left = strlen(text);
    size_t room = 4 * left;
    char *encoded = memory_new(room + 1, 1);
    char *from = (char *)text;
    char *to = encoded;
    bool failed = iconv(converter, &from, &left, &to, &room) == (size_t)-1;
    iconv_close(converter);
    if (failed)
        free(encoded);
    return failed ? NULL : encoded;
}

static size_t mark_length(const char *line, size_t index) {
    size_t length = sizeof byte_order_mark - 1;
    return index == 0 && strncmp(line, byte_order_mark, length) == 0 ? length : 0;
}

static bool still_has(const source_edit *edit) {
    line_list lines = read_lines(edit->file);
    SCOPED char *before = encode(edit->before, edit->encoding);
    size_t index = (size_t)edit->line - 1;
    const char *line = index < lines.count ? lines.items[index] : NULL;
    line = line ? line + mark_length(line, index) : NULL;
    bool same = line && before && strlen(before) == strcspn(line, "\r\n") &&
                strncmp(line, before, strlen(before)) == 0;
    free_lines(lines);
    return same;
}

static bool conflicts(const change *edit, const change *earlier, size_t count) {
    for (const change *other = earlier; other < earlier + count; other++)
        if (other->index == edit->index && strcmp(other->path, edit->path) == 0 &&
            strcmp(other->after, edit->after) != 0)
            return true;
    return false;
}

// One fix's edits are taken together, or not at all.
static void take_edits(edit_list edits, change_list *changes) {
    size_t earlier = changes->count;
    const char *problem = NULL;
    ARRAY_EACH (edit, edits) {
        change *next = ARRAY_APPEND(*changes);
        *next = (change){source_path_under(".", edit->file), (size_t)edit->line - 1,
                         encode(edit->after, edit->encoding)};
        if (!next->after || !still_has(edit))
            problem = "has changed since the run, or cannot be read";
        else if (!next->path)
            problem = "is outside this folder. Run this from a folder above it";
        else if (conflicts(next, changes->items, earlier))
            problem = "is changed by another fix. Apply this patch, and run the job again";
        else if (source_has_secret(edit->file, edit->line + 1)) // git needs it as context.
            problem = "is followed by a line that may have a secret. Make the edit by hand";
        if (problem) {
            warn_user("a fix is left out, as %s:%lld %s.", edit->file, (long long)edit->line,
                      problem);
            break;
        }
    }
    while (problem && changes->count > earlier) {
        change *last = &changes->items[--changes->count];
        free(last->path);
        free(last->after);
    }
}

// Ranks and failed requests see the same holder, and perhaps at other moments. Two of their edits
// might delete one variable twice, so the first view to name a holder speaks for it.
static void take_savings(const sweep_report *report, const report_peak *peak, index_map *views,
                         size_t view, change_list *changes) {
    ARRAY_EACH (item, peak->avoidable) {
        SCOPED char *holder = describe_holder(item->held_by);
        if (item->edits.count && !describe_same_fix(report, item) &&
            index_map_claim(views, hash_text(HASH_SEED, holder), view) == view)
            take_edits(item->edits, changes);
    }
}

DEFINE_ORDER(by_place, change, strcmp(a->path, b->path) ?: COMPARE(a->index, b->index))

static void write_name(const char *lead, char side, const char *path, FILE *out) {
    bool quoted = false;
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        quoted |= *at < ' ' || strchr("\"\\\177", *at);
    fprintf(out, "%s %s%c/", lead, quoted ? "\"" : "", side);
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        fprintf(out, *at < ' ' || strchr("\"\\\177", *at) ? "\\%03o" : "%c", *at);
    fputs(quoted ? "\"" : "", out);
}

// The way from the top of git's work tree to this folder, with a slash at its end. Or empty.
static char *git_prefix(void) {
    SCOPED char *here = realpath(".", NULL);
    for (size_t end = here ? strlen(here) + 1 : 0; end-- > 0;) {
        if (here[end] != '/' && here[end] != '\0')
            continue;
        SCOPED char *marker = memory_format("%.*s/.git", (int)end, here);
        if (access(marker, F_OK) == 0)
            return here[end] && here[end + 1] ? memory_format("%s/", here + end + 1)
                                              : memory_copy_text("");
    }
    return memory_copy_text("");
}

// In a plain diff, git takes a path that begins as this folder's own does to be from the top.
static bool misleads_git(const char *path, const char *prefix) {
    const char *sides[] = {"", "a/", "b/"};
    bool misleads = false;
    for (size_t i = 0; *prefix && i < sizeof sides / sizeof *sides; i++) {
        SCOPED char *name = memory_format("%s%s", sides[i], path);
        misleads |= strncmp(name, prefix, strlen(prefix)) == 0;
    }
    return misleads;
}

// Paths from this folder serve any tool, in a repository or not. Where git would guess wrongly, its
// own header says that the path is from the top.
static void write_header(const char *from_here, FILE *out) {
    SCOPED char *prefix = git_prefix();
    bool is_from_top = misleads_git(from_here, prefix);
    SCOPED char *path = memory_format("%s%s", is_from_top ? prefix : "", from_here);
    if (is_from_top) {
        write_name("diff --git", 'a', path, out);
        write_name("", 'b', path, out);
        fputc('\n', out);
    }
    const char *end = strchr(path, ' ') ? "\t\n" : "\n";
    write_name("---", 'a', path, out);
    fputs(end, out);
    write_name("+++", 'b', path, out);
    fputs(end, out);
}

static void write_line(char sign, const char *line, FILE *out) {
    fprintf(out, "%c%s", sign, line);
    if (!strchr(line, '\n'))
        fputs("\n\\ No newline at end of file\n", out);
}

static void write_change(const change *edit, line_list lines, FILE *out) {
    const char *old = lines.items[edit->index];
    const char *end = old + strcspn(old, "\r\n");
    const char *joint = strchr(*end ? end : lines.items[0], '\r') ? "\r\n" : "\n";
    write_line('-', old, out);
    int mark = (int)mark_length(old, edit->index);
    for (const char *line = edit->after; line; mark = 0) {
        const char *next = strchr(line, '\n');
        SCOPED char *whole = memory_format("%.*s%.*s%s", mark, old, (int)strcspn(line, "\n"), line,
                                           next ? joint : end);
        write_line('+', whole, out);
        line = next ? next + 1 : NULL;
    }
}

static size_t added_lines(const change *edit) {
    size_t count = 0;
    for (const char *at = edit->after; *at; at++)
        count += *at == '\n';
    return count;
}

// Of the lines after (1) or before (-1) a change, how many can be quoted, up to `most`.
static size_t quotable(const change *edit, int64_t way, size_t most) {
    size_t count = 0;
    while (count < most &&
           !source_has_secret(edit->path, (int64_t)edit->index + 1 + way * ((int64_t)count + 1)))
        count++;
    return count;
}

// Writes those from `first` on that are close together, and returns the next.
static const change *write_hunk(const change *first, const change *end, line_list lines,
                                size_t *shift, FILE *out) {
    const change *last = first;
    size_t added = added_lines(first);
    while (last + 1 < end && last[1].index - last->index <= quotable(last, 1, 2 * CONTEXT) + 1)
        added += added_lines(++last);
    size_t above = quotable(first, -1, CONTEXT);
    size_t below = quotable(last, 1, CONTEXT);
    size_t from = first->index > above ? first->index - above : 0;
    size_t to = last->index + below < lines.count ? last->index + below + 1 : lines.count;
    fprintf(out, "@@ -%zu,%zu +%zu,%zu @@\n", from + 1, to - from, from + 1 + *shift,
            to - from + added);
    for (size_t index = from; index < to; index++)
        if (first <= last && first->index == index)
            write_change(first++, lines, out);
        else
            write_line(' ', lines.items[index], out);
    *shift += added;
    return last + 1;
}

static void drop_repeats(change_list *changes) {
    size_t kept = 0;
    ARRAY_EACH (each, *changes) {
        if (kept == 0 || by_place(&changes->items[kept - 1], each) != 0) {
            changes->items[kept++] = *each;
        } else {
            free(each->path);
            free(each->after);
        }
    }
    changes->count = kept;
}

static void write_file(const change *first, const change *end, FILE *out) {
    line_list lines = read_lines(first->path);
    if (end[-1].index < lines.count) {
        write_header(first->path, out);
        for (size_t shift = 0; first < end;)
            first = write_hunk(first, end, lines, &shift, out);
    }
    free_lines(lines);
}

void patch_render(const sweep_report *report, FILE *out) {
    SCOPED change_list changes = {0};
    ARRAY_EACH (finding, report->findings)
        if (!finding->suppressed.line)
            take_edits(finding->edits, &changes);
    SCOPED index_map views = {0};
    size_t view = 0;
    ARRAY_EACH (peak, report->peaks)
        take_savings(report, peak, &views, view++, &changes);
    ARRAY_EACH (event, report->out_of_memory)
        take_savings(report, &event->in_use, &views, view++, &changes);
    ARRAY_SORT(changes, by_place);
    drop_repeats(&changes);
    for (size_t first = 0, end = 0; first < changes.count; first = end) {
        while (end < changes.count &&
               strcmp(changes.items[end].path, changes.items[first].path) == 0)
            end++;
        write_file(changes.items + first, changes.items + end, out);
    }
    if (changes.count == 0)
        warn_user("the patch is empty: nothing has an edit that can be applied.");
    ARRAY_EACH (each, changes) {
        free(each->path);
        free(each->after);
    }
}
