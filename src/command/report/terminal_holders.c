// A job's largest holders, as a list: it answers "what is all this memory?".
#include <string.h>

#include "report/describe.h"
#include "report/terminal.h"
#include "util/memory.h"

enum { HOLDERS = 8, SECOND_HOLDERS = 2 };

// Below a peak, the list is only for what stays. It is shorter, and has none under this part of it.
enum { HOLDERS_BELOW_A_PEAK = 3, TRIFLE_DIVISOR = 20 };

typedef struct {
    const report_finding *items[HOLDERS];
    size_t count;
} shown_holders;

// Where they all are, or "" if they are in several places.
static char *shared_place(const shown_holders *shown) {
    char *first = describe_place(shown->items[0]);
    for (size_t i = 1; i < shown->count; i++) {
        SCOPED char *place = describe_place(shown->items[i]);
        if (strcmp(place, first) != 0)
            *first = '\0';
    }
    return first;
}

static char *describe_details(const report_finding *holder, bool with_place) {
    phrase words;
    FILE *out = phrase_begin(&words);
    content_list parts = holder->contains;
    bool all_alike = parts.count == 1 && parts.items[0].bytes == holder->bytes;
    bool any = phrase_add(
        out, "", all_alike ? memory_copy_text(parts.items[0].what) : terminal_contents(parts), "");
    if (with_place)
        any |= phrase_add(out, any ? "; " : "", describe_place(holder), "");
    phrase_add(out, any ? "; " : "", describe_measured(holder), "");
    return phrase_end(&words);
}

// Takes `text`.
static void write_below(layout *page, int column, const char *label, char *text) {
    layout_tab(page, column);
    layout_write(page, STYLE_DIM, label);
    layout_take(page, STYLE_PLAIN, text);
    layout_end_line(page);
}

static char *describe_bound(const report_finding *holder) {
    phrase words;
    FILE *out = phrase_begin(&words);
    fputs(holder->bounded_by, out);
    if (holder->within_run)
        phrase_add(out, " (", describe_rate(holder), ")");
    return phrase_end(&words);
}

void terminal_holder(layout *page, const report_finding *holder, bool with_place) {
    layout_tab(page, 2);
    terminal_size(page, holder->bytes);
    int column = page->column;
    layout_take(page, STYLE_PLAIN, describe_holder(holder->held_by));
    SCOPED char *details = describe_details(holder, with_place);
    if (*details && page->column + layout_measure(details) + (int)strlen(" ()") > page->width)
        layout_tab(page, column + 2);
    if (*details)
        layout_format(page, STYLE_DIM, " (%s)", details);
    layout_end_line(page);

    const report_frame *own = describe_own_frame(holder->allocated_at);
    if (own && !describe_names_holder(holder->held_by))
        write_below(page, column + 2, "allocated at ", describe_frame(own));
    // Deleting one name frees nothing while another holds the same memory.
    for (size_t i = 0; i < holder->also_held_by.count && i < SECOND_HOLDERS; i++)
        write_below(page, column + 2, "also held by ",
                    describe_second_holder(holder->also_held_by.items[i]));
    terminal_rest(page, column + 2, holder->also_held_by.count, SECOND_HOLDERS, "holder");
    if (holder->bounded_by)
        write_below(page, column + 2, "bounded: ", describe_bound(holder));
}

// The peak has said what the memory is.
static void write_briefly(layout *page, const report_finding *holder, bool with_place) {
    phrase words;
    FILE *out = phrase_begin(&words);
    phrase_add(out, "", describe_holder(holder->held_by), "");
    if (with_place)
        phrase_add(out, ", ", describe_place(holder), "");
    if (holder->also_held_by.count) {
        // Its variable is enough to find it by.
        holder_path second = *holder->also_held_by.items;
        size_t steps = second.count && second.items->kind == STEP_FRAME ? 2 : 1;
        second.count = second.count < steps ? second.count : steps;
        phrase_add(out, ", also held by ", describe_second_holder(second),
                   holder->also_held_by.count > 1 ? " and others" : "");
    }
    layout_tab(page, 2);
    terminal_size(page, holder->bytes);
    layout_take(page, STYLE_PLAIN, phrase_end(&words));
    SCOPED char *when = describe_measured(holder);
    if (holder->bounded_by)
        layout_format(page, STYLE_DIM, " (bounded: %s%s%s)", holder->bounded_by, *when ? "; " : "",
                      when);
    else if (*when)
        layout_format(page, STYLE_DIM, " (%s)", when);
    layout_end_line(page);
}

// A function's variables are the peak's to tell, but for a collection that has grown. So is what
// has no name, and what it calls avoidable.
static bool adds_to(const report_peak *peak, const report_finding *holder) {
    if (!describe_names_holder(holder->held_by) || holder->bytes < peak->bytes / TRIFLE_DIVISOR)
        return false;
    const path_step *root = holder->held_by.items;
    ARRAY_EACH (item, peak->avoidable)
        if (item->held_by.count == 1 && strcmp(item->held_by.items->text, root->text) == 0)
            return false;
    return root->kind != STEP_FRAME || holder->bytes_per_item > 0;
}

void terminal_holders(layout *page, const sweep_report *report) {
    shown_holders shown = {0};
    size_t count = 0;
    const report_peak *peak = describe_leading_peak(report);
    size_t most = peak ? HOLDERS_BELOW_A_PEAK : HOLDERS;
    ARRAY_EACH (finding, report->findings)
        if (describe_is_plain_holder(report, finding) && !describe_is_in_books(finding) &&
            (!peak || adds_to(peak, finding)) && count++ < most)
            shown.items[shown.count++] = finding;
    if (shown.count == 0)
        return;

    SCOPED char *place = shared_place(&shown);
    layout_end_line(page);
    layout_write(page, STYLE_BOLD, verdict_name(VERDICT_KEPT));
    layout_tab(page, page->column + 2);
    layout_format(page, STYLE_PLAIN, "the largest holder%s%s%s", describe_plural(count),
                  *place ? ", " : "", place);
    layout_end_line(page);
    for (size_t i = 0; i < shown.count; i++)
        (peak ? write_briefly : terminal_holder)(page, shown.items[i], !*place);
    terminal_rest(page, 2, count, most, "holder");
}
