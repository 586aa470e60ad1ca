// A peak, or what was in use at a failed request: what it is made of, and what would lower it.
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "report/describe.h"
#include "report/terminal.h"
#include "util/memory.h"

enum { LARGEST = 2, ADDED = 3, AVOIDABLE = 3, TRADE_OFFS = 2 };

// What is under these parts of the peak is left to report.html.
enum { NOTABLE_DIVISOR = 10, TRIFLE_DIVISOR = 100 };

typedef struct {
    char *label;
    int64_t bytes;
} labelled_size;

// Takes `text`.
static void write_sized(layout *page, const char *label, const char *sign, int64_t bytes,
                        char *text) {
    terminal_label(page, STYLE_DIM, label);
    page->indent += 2;
    layout_format(page, STYLE_BOLD, "%s%s  ", sign, size_format(bytes).text);
    layout_take(page, STYLE_PLAIN, text);
    layout_end_line(page);
}

static void write_largest(layout *page, const report_peak *peak) {
    SCOPED ARRAY(labelled_size) sums = {0};
    for (size_t i = 0; i < peak->pieces.count && i < STORED_PIECES; i++) {
        const report_piece *piece = &peak->pieces.items[i];
        if (!piece->allocated_at.count && !piece->held_by.count)
            continue;
        char *label = describe_piece(piece);
        labelled_size *sum = NULL;
        ARRAY_EACH (each, sums)
            sum = strcmp(each->label, label) == 0 ? each : sum;
        sum = sum ? sum : ARRAY_APPEND(sums);
        free(sum->label);
        *sum = (labelled_size){label, sum->bytes + piece->bytes};
    }
    ARRAY_SORT_BY(sums, bytes, -1);
    for (size_t i = 0; i < sums.count; i++)
        if (i == 0 || (i < LARGEST && sums.items[i].bytes >= peak->bytes / NOTABLE_DIVISOR))
            write_sized(page, i ? "" : "largest", "", sums.items[i].bytes, sums.items[i].label);
        else
            free(sums.items[i].label);
}

// Returns what those that are worth a mention would save.
static int64_t write_avoidable(layout *page, const sweep_report *report, const report_peak *peak) {
    int64_t saved = 0;
    size_t count = 0;
    ARRAY_EACH (item, peak->avoidable) {
        const report_finding *same = describe_same_fix(report, item);
        if (!describe_is_worth_saving(report, peak, item) || (same && same->suppressed.line))
            continue;
        saved += item->bytes;
        if (count++ >= AVOIDABLE)
            continue;
        write_sized(page, "avoidable", "", item->bytes, describe_holder(item->held_by));
        report_finding fix = describe_as_finding(item);
        if (fix.edits.count) // They say where they go.
            fix.stored_at.line = 0;
        if (same && same->gates)
            terminal_row(
                page, "",
                memory_format("The fix for the %s frees it.", verdict_name(same->verdict)));
        else
            terminal_fix(page, &fix);
    }
    terminal_rest(page, 2, count, AVOIDABLE, "saving");
    return saved;
}

// They cost speed or change the training, so a job with room to spare is told only of the best.
static size_t trade_offs_to_show(const sweep_report *report, const report_peak *peak) {
    if (report->out_of_memory.count || peak->gates || peak->change == CHANGE_GROWN)
        return TRADE_OFFS;
    return peak->capacity_bytes > 0 && peak->bytes >= peak->capacity_bytes / 2 ? TRADE_OFFS : 1;
}

void terminal_in_use(layout *page, const sweep_report *report, const report_peak *peak) {
    content_list parts = peak->contains;
    while (parts.count > 1 && parts.items[parts.count - 1].bytes < peak->bytes / TRIFLE_DIVISOR)
        parts.count--;
    terminal_row(page, "contains", terminal_contents(parts));
    if (!peak->added.count)
        write_largest(page, peak);
    bool is_needed = write_avoidable(page, report, peak) < peak->bytes / NOTABLE_DIVISOR;
    size_t most = is_needed ? trade_offs_to_show(report, peak) : 0;
    size_t count = 0;
    ARRAY_EACH (option, peak->trade_offs)
        if (count < most && option->bytes >= peak->bytes / NOTABLE_DIVISOR &&
            option->bytes >= report->tolerance_bytes)
            write_sized(page, count++ ? "" : "could save", "about ", option->bytes,
                        memory_copy_text(option->advice));
    terminal_row(page, "room", describe_room(peak));
}

static void write_comparison(layout *page, const report_peak *peak) {
    terminal_row(page, "baseline", describe_peak_change(peak));
    terminal_row(page, "added", terminal_contents(peak->added_contents));
    for (size_t i = 0; i < peak->added.count && i < ADDED; i++)
        write_sized(page, i ? "" : "added by", "+", peak->added.items[i].bytes,
                    describe_added(&peak->added.items[i]));
}

static void write_other_gpus(layout *page, const sweep_report *report, const report_peak *shown) {
    const report_peak *highest = NULL;
    const report_peak *lowest = NULL;
    size_t failing = 0;
    ARRAY_EACH (peak, report->peaks) {
        if (peak == shown)
            continue;
        highest = highest ? highest : peak;
        lowest = peak;
        failing += peak->gates;
    }
    if (!highest)
        return;
    terminal_label(page, STYLE_DIM, "elsewhere");
    if (highest != lowest)
        layout_format(page, STYLE_PLAIN, "%zu more peaks, from %s to ", report->peaks.count - 1,
                      size_format(lowest->bytes).text);
    layout_format(page, STYLE_PLAIN, "%s on ", size_format(highest->bytes).text);
    layout_take(page, STYLE_PLAIN, describe_peak_place(highest));
    if (failing)
        layout_format(page, STYLE_BAD, " (%zu failing the gate)", failing);
    layout_end_line(page);
}

// The view at the failed request then says the same.
static bool ran_out(const sweep_report *report, const report_peak *peak) {
    const report_failure *first = report->out_of_memory.items;
    return report->out_of_memory.count && first->in_use.bytes > 0 &&
           first->device == peak->device &&
           peak->bytes - first->in_use.bytes < peak->bytes / NOTABLE_DIVISOR;
}

void terminal_peak(layout *page, const run_index *index, const report_peak *peak) {
    const sweep_report *report = index->report;
    layout_write(page, peak->gates ? STYLE_BAD : STYLE_BOLD, "peak");
    layout_tab(page, page->column + 2);
    layout_take(page, peak->gates ? STYLE_BOLD : STYLE_PLAIN, describe_peak(index, peak));
    layout_end_line(page);
    const report_frame *own = describe_own_frame(peak->at);
    if (own && !ran_out(report, peak))
        terminal_frame(page, "reached at", own);
    terminal_row(page, "budget", describe_peak_budget(report, peak));
    write_comparison(page, peak);
    if (!ran_out(report, peak))
        terminal_in_use(page, report, peak);
    write_other_gpus(page, report, peak);
}

char *terminal_peak_text(const run_index *index, const report_peak *peak) {
    phrase words;
    layout page = layout_for_file(phrase_begin(&words));
    terminal_peak(&page, index, peak);
    return phrase_end(&words);
}
