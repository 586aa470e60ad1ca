#include "report/layout.h"

#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/text.h"
#include "util/memory.h"

enum { DEFAULT_WIDTH = 100, NARROWEST = 20, WIDEST = 10000, LONGEST_TEXT = 4096 };

static int width_of_terminal(FILE *out) {
    const char *columns = getenv("COLUMNS");
    char *end = NULL;
    long width = columns ? strtol(columns, &end, 10) : 0;
    struct winsize window;
    if (width <= 0 || *end)
        width = ioctl(fileno(out), TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
    if (width == 0)
        return DEFAULT_WIDTH;
    if (width < NARROWEST)
        return NARROWEST;
    return width > WIDEST ? WIDEST : (int)width;
}

layout layout_for_terminal(FILE *out) {
    const char *no_color = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    bool declined = (no_color && *no_color) || (terminal && strcmp(terminal, "dumb") == 0);
    return (layout){
        .out = out, .width = width_of_terminal(out), .colour = !declined && isatty(fileno(out))};
}

layout layout_for_file(FILE *out) {
    return (layout){.out = out, .width = DEFAULT_WIDTH};
}

static int width_of_character(uint32_t character) {
    if (character < 0x300)
        return 1;
    // The output is UTF-8 whatever the user's locale, which in a container is often "C".
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t before = uselocale(utf8);
    int width = wcwidth((wchar_t)character);
    uselocale(before);
    if (width >= 0)
        return width;
    return character < 0x2e80 ? 1 : 2;
}

// The bytes of the longest start of printable `text` that fits in `*columns`, within `length`.
// Sets `*columns` to what that takes.
static size_t fit(const char *text, size_t length, int *columns) {
    size_t bytes = 0;
    int used = 0;
    while (bytes < length) {
        uint32_t character = 0;
        size_t size = text_decode(text + bytes, &character);
        int width = width_of_character(character);
        if (used + width > *columns)
            break;
        used += width;
        bytes += size;
    }
    *columns = used;
    return bytes;
}

static int width_of(const char *text, size_t length) {
    int columns = 2 * LONGEST_TEXT;
    fit(text, length, &columns);
    return columns;
}

// Also breaks "##[", which CI runners obey anywhere in a line of the log, and bounds the length.
static void make_printable(char out[static LONGEST_TEXT], const char *text) {
    size_t room = LONGEST_TEXT - sizeof "…";
    size_t length = strlen(text_printable(out, room, text));
    if (length + sizeof "\\u0000" > room)
        memcpy(out + length, "…", sizeof "…");
    for (char *command = out; (command = strstr(command, "##["));)
        command[1] = '\\';
}

int layout_measure(const char *text) {
    char printable[LONGEST_TEXT];
    make_printable(printable, text);
    return width_of(printable, strlen(printable));
}

// GitHub's runner obeys a line that starts with "::", even after blanks of any script.
static bool needs_guard(const layout *page, const char *text) {
    if (page->written)
        return false;
    uint32_t c = 0;
    for (size_t size = 0; (size = text_decode(text, &c)); text += size)
        if (c != ' ' && c != 0xa0 && c != 0x1680 && (c < 0x2000 || c > 0x200a) && c != 0x202f &&
            c != 0x205f && c != 0x3000)
            break;
    return strncmp(text, "::", 2) == 0;
}

static void put(layout *page, style look, const char *text, size_t length) {
    static const char *const codes[] = {[STYLE_BOLD] = "1",
                                        [STYLE_DIM] = "2",
                                        [STYLE_BAD] = "1;31",
                                        [STYLE_WARN] = "1;33",
                                        [STYLE_GOOD] = "1;32"};
    bool coloured = page->colour && look != STYLE_PLAIN;
    int blanks = page->column - page->written;
    fprintf(page->out, "%*s", blanks, needs_guard(page, text) ? "\\" : "");
    if (coloured)
        fprintf(page->out, "\033[%sm", codes[look]);
    fwrite(text, 1, length, page->out);
    if (coloured)
        fputs("\033[0m", page->out);
    page->column += width_of(text, length);
    page->written = page->column;
}

static void wrap(layout *page) {
    fputc('\n', page->out);
    page->written = 0;
    page->column = page->indent;
}

// The bytes of `text` to put on this line: whole words if any fit, or would on a line of their own.
static size_t choose_break(const layout *page, const char *text) {
    size_t length = strlen(text);
    int room = page->width - page->column;
    size_t fitting = fit(text, length, &room);
    if (fitting == length)
        return length;
    for (size_t end = fitting; end > 0; end--)
        if (text[end] == ' ' && text[end - 1] != ' ')
            return end;
    if (page->column > page->indent)
        return 0;
    // A path or a dotted name reads best broken after a separator.
    for (size_t end = fitting; end > fitting / 2; end--)
        if (text[end - 1] == '/' || text[end - 1] == '.')
            return end;
    return fitting;
}

void layout_write(layout *page, style look, const char *text) {
    char printable[LONGEST_TEXT];
    make_printable(printable, text);
    for (const char *rest = printable; *rest;) {
        size_t blanks = strspn(rest, " ");
        page->column += page->written ? (int)blanks : 0;
        rest += blanks;
        size_t length = choose_break(page, rest);
        while (length > 0 && rest[length - 1] == ' ')
            length--;
        if (length)
            put(page, look, rest, length);
        rest += length;
        if (rest[strspn(rest, " ")])
            wrap(page);
    }
}

void layout_format(layout *page, style look, const char *format, ...) {
    char text[LONGEST_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    layout_write(page, look, text);
}

void layout_take(layout *page, style look, char *text) {
    layout_write(page, look, text);
    free(text);
}

void layout_verbatim(layout *page, style look, const char *text) {
    char printable[LONGEST_TEXT];
    make_printable(printable, text);
    put(page, look, printable, strlen(printable));
}

void layout_tab(layout *page, int column) {
    // Leaves room for a few characters of any width, so that wrapping always advances.
    int last = page->width - NARROWEST / 2;
    page->indent = column < last ? column : last;
    if (page->written && page->written >= page->indent)
        wrap(page);
    page->column = page->indent;
}

void layout_end_line(layout *page) {
    page->indent = 0;
    wrap(page);
}
