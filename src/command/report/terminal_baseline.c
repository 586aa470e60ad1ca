// The baseline's findings that this report does not have.
#include "report/describe.h"
#include "report/terminal.h"
#include "util/memory.h"

enum { LISTED = 8 };

static void write_list(layout *page, const sweep_report *report, bool hidden) {
    size_t count = 0;
    ARRAY_EACH (old, report->baseline.missing) {
        if ((old->hidden_because != NULL) != hidden || count++ >= LISTED)
            continue;
        layout_end_line(page);
        layout_write(page, hidden ? STYLE_WARN : STYLE_GOOD, hidden ? "not seen" : "gone");
        layout_tab(page, page->column + 2);
        layout_format(page, STYLE_PLAIN, "%s, ", verdict_name(old->finding.verdict));
        layout_take(page, STYLE_PLAIN, describe_missing_amount(old));
        layout_end_line(page);
        terminal_row(page,
                     describe_names_holder(old->finding.held_by) ? "was held by" : "allocated",
                     describe_label(&old->finding));
        if (hidden)
            terminal_row(page, "",
                         memory_format("It may still be there: %s.", old->hidden_because));
    }
    terminal_rest(page, 0, count, LISTED, "old finding");
}

void terminal_missing(layout *page, const sweep_report *report) {
    write_list(page, report, false);
    write_list(page, report, true);
}
