#include <stdlib.h>

#include "report/describe.h"
#include "report/terminal.h"
#include "util/memory.h"

// Of a longer chain, only the ends and the link to cut are shown.
enum { ROWS_AT_EACH_END = 6, WIDEST_ALIGNED = 44 };

typedef struct {
    char *steps;
    char *note;
    bool cut;
} row;

typedef ARRAY(row) row_list;

static void extend(char **text, const char *joint, const char *more) {
    char *longer = memory_format("%s%s%s", *text, **text && *more ? joint : "", more);
    free(*text);
    *text = longer;
}

// One step to a row, but for an index, which stays with its container.
static row_list make_rows(const report_finding *finding) {
    row_list rows = {0};
    for (size_t i = 0; i < finding->held_by.count; i++) {
        const path_step *step = &finding->held_by.items[i];
        if (rows.count == 0 || (step->kind != STEP_ITEM && step->kind != STEP_FIELD)) {
            bool arrow = rows.count > 0 && !describe_step_continues(step);
            *ARRAY_APPEND(rows) =
                (row){memory_copy_text(arrow ? "→ " : ""), memory_copy_text(""), false};
        }
        row *last = &rows.items[rows.count - 1];
        extend(&last->steps, "", step->text);
        extend(&last->note, " → ", i < finding->notes.count ? finding->notes.items[i] : "");
        last->cut |= finding->cut == (int64_t)i;
    }
    return rows;
}

static void begin_row(layout *page, size_t index, bool cycle) {
    const char *label = cycle ? "cycle" : "held by";
    terminal_label(page, STYLE_DIM, index ? "" : label);
    int column = page->column;
    if (cycle)
        layout_write(page, STYLE_DIM, index ? "│" : "╭→");
    layout_tab(page, column + (cycle ? 3 : 0) + (index ? 2 : 0));
}

static void write_row(layout *page, const row *line, int widest) {
    int note_column = page->column + widest + 3;
    layout_write(page, line->cut ? STYLE_BOLD : STYLE_PLAIN, line->steps);
    if (note_column > page->column + 2 && note_column + layout_measure(line->note) <= page->width)
        page->column = note_column;
    else
        page->column += 2;
    layout_write(page, STYLE_DIM, line->note);
    if (line->cut) {
        static const char mark[] = "← cut here";
        page->column += *line->note ? 2 : 0;
        if (page->column + layout_measure(mark) > page->width)
            layout_tab(page, page->indent);
        layout_write(page, STYLE_BAD, mark);
    }
}

void terminal_chain(layout *page, const report_finding *finding) {
    SCOPED row_list rows = make_rows(finding);
    bool cycle = finding->verdict == VERDICT_CYCLE;
    int widest = 0;
    for (size_t i = 0; i < rows.count; i++) {
        int width = layout_measure(rows.items[i].steps) + (i ? 2 : 0);
        if (width > widest && width <= WIDEST_ALIGNED)
            widest = width;
    }

    bool skipping = false;
    for (size_t i = 0; i < rows.count; i++) {
        const row *line = &rows.items[i];
        bool shown = line->cut || i < ROWS_AT_EACH_END || i + ROWS_AT_EACH_END >= rows.count;
        if (shown || !skipping) {
            begin_row(page, i, cycle);
            if (shown)
                write_row(page, line, widest - (i ? 2 : 0));
            else
                layout_write(page, STYLE_DIM, "…");
            layout_end_line(page);
        }
        skipping = !shown;
        free(line->steps);
        free(line->note);
    }
    if (cycle && rows.count) {
        terminal_label(page, STYLE_DIM, "");
        layout_write(page, STYLE_DIM, "╰─ back to the start");
        layout_end_line(page);
    }
}
