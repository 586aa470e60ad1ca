#include "report/terminal.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/size.h"
#include "report/describe.h"
#include "report/fingerprint.h"
#include "report/fix.h"
#include "report/render.h"
#include "report/source.h"
#include "util/index_map.h"
#include "util/memory.h"

// How many of each thing are shown. report.html and report.json have the rest.
enum { FULL_FINDINGS = 5, BRIEF_FINDINGS = 8, EVENTS = 2, ITEMS = 3, SENTENCES = 12 };

enum { VALUE_COLUMN = 15, NARROW_VALUE_COLUMN = 4, NARROW = 56, CODE_INDENT = 4 };

void terminal_label(layout *page, style look, const char *label) {
    layout_tab(page, 2);
    layout_write(page, look, label);
    layout_tab(page, page->width < NARROW ? NARROW_VALUE_COLUMN : VALUE_COLUMN);
}

void terminal_size(layout *page, int64_t bytes) {
    enum { WIDTH = sizeof "1023 MiB" - 1 };
    int column = page->column;
    page->column += WIDTH - (int)strlen(size_format(bytes).text);
    layout_write(page, STYLE_BOLD, size_format(bytes).text);
    layout_tab(page, column + WIDTH + 2);
}

void terminal_row(layout *page, const char *label, char *value) {
    if (*value) {
        terminal_label(page, STYLE_DIM, label);
        layout_write(page, STYLE_PLAIN, value);
        layout_end_line(page);
    }
    free(value);
}

void terminal_note(layout *page, style look, const char *text) {
    layout_tab(page, 2);
    layout_write(page, look, text);
    layout_end_line(page);
}

void terminal_rest(layout *page, int column, size_t count, size_t shown, const char *what) {
    if (count <= shown)
        return;
    layout_tab(page, column);
    layout_format(page, STYLE_DIM, "… and %zu more %s%s in report.html", count - shown, what,
                  describe_plural(count - shown));
    layout_end_line(page);
}

static bool is_code(const char *line) {
    return strspn(line, " ") >= CODE_INDENT && line[strspn(line, " ")];
}

static int widest_code(const char *advice) {
    SCOPED char *copy = memory_copy_text(advice);
    int widest = 0;
    for (char *rest = copy, *line = NULL; (line = strsep(&rest, "\n"));)
        if (is_code(line) && layout_measure(line) > widest)
            widest = layout_measure(line);
    return widest;
}

static void write_advice(layout *page, const char *advice) {
    int code_width = widest_code(advice);
    SCOPED char *copy = memory_copy_text(advice);
    const char *label = "fix";
    for (char *rest = copy, *line = NULL; (line = strsep(&rest, "\n"));) {
        if (!line[strspn(line, " ")])
            continue;
        terminal_label(page, STYLE_GOOD, label);
        if (is_code(line)) {
            // All the code moves left together, so that its own indentation survives.
            bool fits = page->column + code_width <= page->width;
            layout_tab(page, (fits ? page->column : 0) + CODE_INDENT);
            layout_verbatim(page, STYLE_BOLD, line + CODE_INDENT);
        } else {
            layout_write(page, STYLE_PLAIN, line);
        }
        layout_end_line(page);
        label = "";
    }
}

void terminal_frame(layout *page, const char *label, const report_frame *frame) {
    terminal_label(page, STYLE_DIM, label);
    layout_take(page, STYLE_BOLD, describe_frame(frame));
    char *code = source_line(frame);
    if (*code && page->column + 3 + layout_measure(code) > page->width)
        layout_tab(page, page->indent + 2);
    else
        page->column += 3;
    layout_take(page, STYLE_PLAIN, code);
    layout_end_line(page);
}

void terminal_fix(layout *page, const report_finding *finding) {
    if (fix_quotes_store(finding))
        terminal_row(page, "stored at", describe_frame(&finding->stored_at));
    else if (finding->stored_at.line > 0)
        terminal_frame(page, "stored at", &finding->stored_at);
    if (finding->stored_in.line > 0)
        terminal_row(page, "stored in", describe_library_line(&finding->stored_in));
    SCOPED char *fix = fix_describe(finding);
    write_advice(page, fix);
}

static bool is_in_one_module(const report_frame *a, const report_frame *b) {
    return strcmp(a->module ? a->module : "", b->module ? b->module : "") == 0;
}

// A helper that builds every model says little without its callers. Where it is deep in a shared
// library, those are the function that the program called, and the program's line.
static void write_callers(layout *page, const report_frame *own, const report_frame *end) {
    const report_frame *outermost = own;
    for (const report_frame *frame = own; frame < end; frame++)
        outermost = frame->library ? outermost : frame;
    const report_frame *first = own + 1;
    for (const report_frame *frame = own; !is_in_one_module(frame, outermost); frame++)
        first = frame->library || frame == own ? first : frame;
    int callers = 0;
    for (const report_frame *frame = first; frame < end && callers < 2; frame++)
        if (!frame->library || own->library)
            terminal_row(page, callers++ ? "" : "called from", describe_frame(frame));
}

static void write_stack(layout *page, const char *label, frame_list frames, frame_list inside) {
    const report_frame *own = describe_own_frame(frames);
    if (own) {
        terminal_frame(page, label, own);
        write_callers(page, own, frames.items + frames.count);
    }
    if (inside.count)
        terminal_row(page, own ? "inside" : label, describe_frame(inside.items));
}

char *terminal_contents(content_list parts) {
    phrase words;
    FILE *out = phrase_begin(&words);
    size_t named = parts.count > ITEMS + 2 ? ITEMS + 1 : parts.count;
    for (size_t i = 0; i < named; i++)
        fprintf(out, "%s%s %s", i ? ", " : "", parts.items[i].what,
                size_format(parts.items[i].bytes).text);
    int64_t rest = 0;
    for (size_t i = named; i < parts.count; i++)
        rest += parts.items[i].bytes;
    if (parts.count > named)
        fprintf(out, " and %s in %zu more", size_format(rest).text, parts.count - named);
    return phrase_end(&words);
}

static void write_process(layout *page, const report_process *process) {
    terminal_row(page, "process",
                 memory_format("pid %lld%s%s, %s", (long long)process->pids.items[0],
                               *process->host ? " on " : "", process->host,
                               process->ended ? "since ended" : "still running"));
    terminal_row(page, "", memory_copy_text(process->command));
}

static void write_second_holders(layout *page, const report_finding *finding) {
    size_t count = finding->also_held_by.count;
    for (size_t i = 0; i < count && i < ITEMS; i++)
        terminal_row(page, "also held by", describe_second_holder(finding->also_held_by.items[i]));
    terminal_rest(page, VALUE_COLUMN, count, ITEMS, "holder");

    int64_t frees = finding->frees_bytes;
    if (frees == 0)
        terminal_row(page, "", memory_copy_text("Cutting that link alone frees nothing."));
    else if (frees > 0 && count > 0 && frees < finding->bytes)
        terminal_row(page, "",
                     memory_format("Cutting that link alone frees %s.", size_format(frees).text));
}

static void write_title(layout *page, const sweep_report *report, const report_finding *finding) {
    style look = finding->verdict == VERDICT_KEPT ? STYLE_BOLD : STYLE_WARN;
    if (finding->suppressed.line)
        look = STYLE_DIM;
    layout_write(page, finding->gates ? STYLE_BAD : look, verdict_name(finding->verdict));
    layout_tab(page, page->column + 2);
    layout_take(page, finding->gates ? STYLE_BOLD : STYLE_PLAIN, describe_amount(report, finding));
    if (finding->suppressed.line)
        layout_write(page, STYLE_DIM, " (suppressed)");
    else if (*describe_change_label(finding) && (finding->gates || finding->known))
        layout_format(page, finding->gates ? STYLE_BAD : STYLE_DIM, " (%s)",
                      describe_change_label(finding));
    else if (!finding->gates && finding->verdict != VERDICT_KEPT)
        layout_write(page, STYLE_DIM, " (does not fail the gate)");
    layout_end_line(page);
    terminal_row(page, "baseline", describe_change(finding));
}

static void write_suppression(layout *page, const report_finding *finding) {
    terminal_row(page, finding->suppressed.line ? "reason" : "over its cap",
                 describe_suppression(finding));
}

static void write_finding(layout *page, const run_index *index, const report_finding *finding) {
    write_title(page, index->report, finding);
    terminal_fix(page, finding);
    write_stack(page, "allocated", finding->allocated_at, finding->allocated_inside);
    if (finding->process.pids.count)
        write_process(page, &finding->process);
    else
        terminal_chain(page, finding);
    write_second_holders(page, finding);
    terminal_row(page, "contains", terminal_contents(finding->contains));
    if (finding->pins_bytes > 0)
        terminal_row(
            page, "pins",
            memory_format("%s of the allocator's segments", size_format(finding->pins_bytes).text));
    if (!finding->within_run)
        terminal_row(page, "left by", describe_runs(index, finding->runs));
    write_suppression(page, finding);
    terminal_row(page, "fingerprint",
                 memory_copy_text(fingerprint_format(finding->fingerprint).text));
}

static void write_brief_finding(layout *page, const sweep_report *report,
                                const report_finding *finding, bool advise) {
    const report_frame *own = describe_own_frame(finding->allocated_at);
    write_title(page, report, finding);
    bool needs_change = finding->verdict != VERDICT_KEPT || describe_lingered(finding);
    if (advise && !finding->suppressed.line && needs_change) {
        terminal_fix(page, finding);
        if (own && finding->stored_at.line <= 0)
            terminal_frame(page, "allocated", own);
    } else if (own && !describe_names_holder(finding->held_by)) {
        terminal_row(page, "allocated", describe_frame(own));
    }
    terminal_row(page, "held by", describe_holder(finding->held_by));
    if (advise && finding->verdict == VERDICT_KEPT)
        terminal_row(page, "contains", terminal_contents(finding->contains));
    write_suppression(page, finding);
}

// A step's own tensors, as a checkpoint caught them. The peak tells those better.
static bool is_told_by_peak(const sweep_report *report, const report_finding *finding) {
    return finding->verdict == VERDICT_KEPT && finding->within_run && finding->bounded_by &&
           !finding->gates && !finding->suppressed.line &&
           !describe_names_holder(finding->held_by) && describe_leading_peak(report);
}

static void write_findings(layout *page, const run_index *index, bool gating) {
    size_t full = gating ? FULL_FINDINGS : 0;
    size_t count = 0;
    ARRAY_EACH (finding, index->report->findings) {
        if (finding->gates != gating || describe_is_plain_holder(index->report, finding) ||
            describe_is_in_books(finding) || is_told_by_peak(index->report, finding) ||
            count++ >= full + BRIEF_FINDINGS)
            continue;
        if (count <= full + 1 || !gating)
            layout_end_line(page);
        if (count <= full)
            write_finding(page, index, finding);
        else
            write_brief_finding(page, index->report, finding, !gating && count <= ITEMS);
    }
    terminal_rest(page, 0, count, full + BRIEF_FINDINGS, gating ? "failing finding" : "finding");
}

static void write_split(layout *page, const report_failure *event) {
    const content parts[] = {
        {"left by earlier runs", event->earlier_runs_bytes},
        {"this run", event->this_run_bytes},
        {"set-up, before the first run", event->setup_bytes},
        {"reserved by allocators, not in use", event->reserve_bytes},
        {"other processes and CUDA itself", event->other_bytes},
    };
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        int64_t bytes = parts[i].bytes;
        if (bytes <= 0 && i > 1)
            continue;
        terminal_label(page, STYLE_DIM, i ? "" : "in use");
        terminal_size(page, bytes);
        layout_write(page, STYLE_PLAIN, parts[i].what);
        layout_end_line(page);
    }
}

static void write_out_of_memory(layout *page, const run_index *index, const report_failure *event) {
    page->indent = 2;
    layout_write(page, STYLE_BAD, "out of memory  ");
    layout_take(page, STYLE_BOLD, describe_out_of_memory(index, event));
    layout_end_line(page);
    write_stack(page, "requested", event->allocated_at, (frame_list){0});
    if (event->in_use.bytes > 0)
        terminal_in_use(page, index->report, &event->in_use);
    write_split(page, event);
    size_t shown = 0;
    for (size_t i = 0; i < event->holders.count && i < ITEMS; i++) {
        const report_holder *holder = &event->holders.items[i];
        // The pieces have named the largest, but not what pins segments.
        if (event->in_use.pieces.count && holder->pins_bytes <= 0)
            continue;
        terminal_label(page, STYLE_DIM, shown++ ? "" : "held by");
        page->indent += 2;
        layout_format(page, STYLE_BOLD, "%s  ", size_format(holder->bytes).text);
        layout_take(page, STYLE_PLAIN, describe_holder(holder->held_by));
        SCOPED char *contents = terminal_contents(holder->contains);
        if (*contents)
            layout_format(page, STYLE_DIM, " (%s)", contents);
        if (holder->pins_bytes > 0)
            layout_format(page, STYLE_PLAIN, ", pins %s", size_format(holder->pins_bytes).text);
        layout_end_line(page);
    }
    write_advice(page, event->advice);
}

static void write_books(layout *page, const sweep_report *report) {
    for (size_t i = 0; i < report->books.count && i < BRIEF_FINDINGS; i++) {
        if (i == 0)
            layout_end_line(page);
        page->indent = 2;
        layout_take(page, STYLE_PLAIN, describe_books(&report->books.items[i]));
        layout_end_line(page);
    }
    terminal_rest(page, 0, report->books.count, BRIEF_FINDINGS, "line");
}

static void write_bullet(layout *page, const char *heading, size_t index) {
    if (index == 0) {
        layout_end_line(page);
        layout_write(page, STYLE_WARN, heading);
        layout_end_line(page);
    }
    layout_tab(page, 2);
    layout_write(page, STYLE_DIM, "-");
    layout_tab(page, 4);
}

static void write_sentences(layout *page, const char *heading, text_list sentences,
                            text_list already_shown) {
    SCOPED index_map shown = {0};
    ARRAY_EACH (sentence, already_shown)
        index_map_claim(&shown, hash_text(HASH_SEED, *sentence), 0);
    size_t count = 0;
    ARRAY_EACH (sentence, sentences) {
        if (index_map_find(&shown, hash_text(HASH_SEED, *sentence)) != NO_INDEX ||
            count++ >= SENTENCES)
            continue;
        write_bullet(page, heading, count - 1);
        layout_write(page, STYLE_PLAIN, *sentence);
        layout_end_line(page);
    }
    terminal_rest(page, 2, count, SENTENCES, "note");
}

static void write_unused_rules(layout *page, const sweep_report *report) {
    size_t count = report->unused_suppressions.count;
    for (size_t i = 0; i < count && i < SENTENCES; i++) {
        const report_unused_rule *unused = &report->unused_suppressions.items[i];
        write_bullet(page, "unused suppressions", i);
        layout_format(page, STYLE_PLAIN, "line %lld: %s", (long long)unused->line, unused->rule);
        layout_end_line(page);
    }
    terminal_rest(page, 2, count, SENTENCES, "rule");
}

static void write_headline(layout *page, const sweep_report *report) {
    style look = report->result == RESULT_PASS ? STYLE_GOOD : STYLE_WARN;
    bool is_bad = report->result == RESULT_FAIL || report->out_of_memory.count;
    page->indent = 2;
    layout_write(page, STYLE_PLAIN, "gpuleak: ");
    layout_format(page, is_bad ? STYLE_BAD : look, "%s, ", describe_result(report));
    layout_take(page, STYLE_PLAIN, describe_headline(report));
    layout_end_line(page);

    SCOPED char *inference = describe_inference(report);
    if (*inference)
        terminal_note(page, STYLE_DIM, inference);
}

void terminal_findings(layout *page, const run_index *index) {
    write_findings(page, index, true);
    write_findings(page, index, false);
    write_sentences(page, "could not judge", index->report->unjudged_because, (text_list){0});
}

static void write_report(layout *page, const run_index *index) {
    const sweep_report *report = index->report;
    write_headline(page, report);
    for (size_t i = 0; i < report->out_of_memory.count && i < EVENTS; i++) {
        layout_end_line(page);
        write_out_of_memory(page, index, &report->out_of_memory.items[i]);
    }
    terminal_rest(page, 0, report->out_of_memory.count, EVENTS, "out-of-memory event");
    write_findings(page, index, true);
    write_sentences(page, "could not judge", report->unjudged_because, (text_list){0});
    const report_peak *peak = describe_leading_peak(report);
    if (peak) {
        layout_end_line(page);
        terminal_peak(page, index, peak);
    }
    write_findings(page, index, false);
    terminal_missing(page, report);
    terminal_holders(page, report);
    write_books(page, report);
    write_unused_rules(page, report);
    write_sentences(page, "blind spots", report->blind_spots, report->unjudged_because);
}

// stderr is unbuffered, and the program's other processes write to it too: one write keeps the
// text in one piece.
static void send(phrase *words, FILE *out) {
    SCOPED char *text = phrase_end(words);
    fputs(text, out);
    fflush(out);
}

void terminal_render(const sweep_report *report, FILE *out) {
    phrase words;
    layout page = layout_for_terminal(out);
    page.out = phrase_begin(&words);
    run_index index = run_index_new(report);
    write_report(&page, &index);
    run_index_free(&index);
    send(&words, out);
}

void terminal_render_out_of_memory(const sweep_report *report, const report_failure *event,
                                   FILE *out) {
    phrase words;
    layout page = layout_for_terminal(out);
    page.out = phrase_begin(&words);
    layout_write(&page, STYLE_PLAIN, "gpuleak: ");
    run_index index = run_index_new(report);
    write_out_of_memory(&page, &index, event);
    run_index_free(&index);
    send(&words, out);
}

char *terminal_report_text(const run_index *index) {
    phrase words;
    layout page = layout_for_file(phrase_begin(&words));
    write_report(&page, index);
    return phrase_end(&words);
}

char *terminal_finding_text(const run_index *index, const report_finding *finding) {
    phrase words;
    layout page = layout_for_file(phrase_begin(&words));
    write_finding(&page, index, finding);
    return phrase_end(&words);
}

char *terminal_out_of_memory_text(const run_index *index, const report_failure *event) {
    phrase words;
    layout page = layout_for_file(phrase_begin(&words));
    write_out_of_memory(&page, index, event);
    return phrase_end(&words);
}
