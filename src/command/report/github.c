#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "report/describe.h"
#include "report/fix.h"
#include "report/markup.h"
#include "report/render.h"
#include "report/source.h"
#include "report/terminal.h"
#include "util/memory.h"

// GitHub shows ten annotations of each level for a step, and drops a summary of over 1 MiB.
enum { ANNOTATIONS = 10, LISTED = 20, SECTION_BYTES = 200 << 10 };

// `special` are the characters that the runner would take for syntax at this place in a command.
static void write_escaped(const char *text, const char *special, FILE *out) {
    char printable[8192];
    for (const char *c = text_printable(printable, sizeof printable, text); *c; c++) {
        if (strchr(special, *c))
            fprintf(out, "%%%02X", *c);
        else
            fputc(*c, out);
    }
}

// An annotation attaches to a line only by a path from the repository's root. NULL if the file
// lies outside it.
static char *path_in_repository(const char *file) {
    const char *workspace = getenv("GITHUB_WORKSPACE");
    return source_path_under(workspace && *workspace ? workspace : ".", file);
}

static void write_location(frame_list frames, FILE *out) {
    ARRAY_EACH (frame, frames) {
        long long line = frame->line;
        bool own = !frame->library && line > 0;
        char *path = own ? path_in_repository(frame->file) : NULL;
        if (path) {
            fputs("file=", out);
            write_escaped(path, "%:,", out);
            fprintf(out, ",line=%lld,", line);
            free(path);
            return;
        }
    }
}

// Takes `message`.
static void annotate(const char *level, frame_list frames, const char *title, char *message,
                     FILE *out) {
    fprintf(out, "::%s ", level);
    write_location(frames, out);
    fputs("title=gpuleak%3A ", out);
    write_escaped(title, "%:,", out);
    fputs("::", out);
    for (char *rest = message; rest && *rest;) {
        write_escaped(strsep(&rest, "\n"), "%", out);
        fputs(rest && *rest ? "%0A" : "", out);
    }
    fputc('\n', out);
    free(message);
}

static frame_list place_of(report_finding *finding) {
    SCOPED char *path =
        finding->stored_at.line > 0 ? path_in_repository(finding->stored_at.file) : NULL;
    return path ? (frame_list){&finding->stored_at, 1} : finding->allocated_at;
}

// Each returns how many annotations it has written.
static int annotate_peak(const run_index *index, const report_peak *peak, FILE *out) {
    if (peak->gates)
        annotate("error", peak->at, "peak", terminal_peak_text(index, peak), out);
    return peak->gates;
}

static int annotate_savings(const sweep_report *report, const report_peak *peak, FILE *out) {
    int count = 0;
    ARRAY_EACH (item, peak->avoidable) {
        if (!describe_is_worth_saving(report, peak, item) || describe_same_fix(report, item) ||
            count == ANNOTATIONS / 2)
            continue;
        report_finding fix = describe_as_finding(item);
        SCOPED char *advice = fix_describe(&fix);
        annotate(
            "notice", place_of(&fix), "avoidable",
            memory_format("%s of the peak is avoidable. %s", size_format(item->bytes).text, advice),
            out);
        count++;
    }
    return count;
}

// `count` of this level have been written.
static void annotate_findings(const run_index *index, bool gating, int count, FILE *out) {
    ARRAY_EACH (finding, index->report->findings) {
        bool accepted =
            finding->suppressed.line || finding->known || finding->verdict == VERDICT_KEPT;
        if (finding->gates == gating && (gating || !accepted) && count++ < ANNOTATIONS)
            annotate(gating ? "error" : "notice", place_of(finding), verdict_name(finding->verdict),
                     terminal_finding_text(index, finding), out);
    }
}

static char *describe_unused(const report_unused_rule *rule) {
    return memory_format("Line %lld matched no finding: %s", (long long)rule->line, rule->rule);
}

void github_render_annotations(const sweep_report *report, FILE *out) {
    run_index index = run_index_new(report);
    const report_peak *peak = describe_leading_peak(report);
    annotate_findings(&index, true, peak ? annotate_peak(&index, peak, out) : 0, out);
    annotate_findings(&index, false, peak ? annotate_savings(report, peak, out) : 0, out);
    int warnings = 0;
    frame_list nowhere = {0};
    ARRAY_EACH (reason, report->unjudged_because)
        if (warnings++ < ANNOTATIONS)
            annotate("warning", nowhere, "could not judge", memory_copy_text(*reason), out);
    const report_failure *event = report->out_of_memory.items;
    if (report->out_of_memory.count && warnings++ < ANNOTATIONS)
        annotate("warning", event->allocated_at, "out of memory",
                 terminal_out_of_memory_text(&index, event), out);
    ARRAY_EACH (rule, report->unused_suppressions)
        if (warnings++ < ANNOTATIONS)
            annotate("warning", nowhere, "unused suppression", describe_unused(rule), out);
    run_index_free(&index);
}

// Users' text appears in the summary only inside blocks of HTML, where Markdown means nothing.
// Such a block ends at a blank line, unless it starts with <pre>.

// Takes `text`. Returns the bytes written.
static size_t write_preformatted(char *text, FILE *out) {
    phrase words;
    markup_take_lines(text, phrase_begin(&words));
    SCOPED char *escaped = phrase_end(&words);
    size_t size = strlen(escaped);
    fprintf(out, "\n<pre>\n%s</pre>\n\n",
            size <= SECTION_BYTES ? escaped : "Too long to show here: see report.html.\n");
    return size;
}

static void summarize_findings(const run_index *index, bool gating, FILE *out) {
    int shown = 0;
    int left_out = 0;
    size_t size = 0;
    ARRAY_EACH (finding, index->report->findings) {
        if (finding->gates != gating)
            continue;
        if (shown == LISTED || size > SECTION_BYTES / 2) {
            left_out++;
            continue;
        }
        fprintf(out, "<details%s><summary><b>", gating && shown < 3 ? " open" : "");
        markup_write(verdict_name(finding->verdict), out);
        fputs("</b> ", out);
        markup_take(describe_amount(index->report, finding), out);
        fputs(finding->suppressed.line ? " (suppressed)" : "", out);
        if (!finding->suppressed.line && *describe_change_label(finding))
            fprintf(out, " (%s)", describe_change_label(finding));
        fputs(" <code>", out);
        char root[120];
        const char *step = finding->held_by.count ? finding->held_by.items->text : "";
        markup_write(text_valid(root, sizeof root, step), out);
        fputs("</code></summary>\n", out);
        size += write_preformatted(terminal_finding_text(index, finding), out);
        fputs("</details>\n\n", out);
        shown++;
    }
    if (left_out)
        fprintf(out, "%d more in `report.html`.\n\n", left_out);
}

// Takes the text of item `i` of `count`.
static void write_list_item(const char *heading, size_t i, size_t count, char *text, FILE *out) {
    if (i == 0)
        fprintf(out, "### %s\n\n<ul>\n", heading);
    if (i < LISTED) {
        char clipped[1000];
        fputs("<li>", out);
        markup_write(text_valid(clipped, sizeof clipped, text), out);
        fputs("</li>\n", out);
    } else if (i == LISTED) {
        fprintf(out, "<li>%zu more in <code>report.html</code>.</li>\n", count - LISTED);
    }
    if (i + 1 == count)
        fputs("</ul>\n\n", out);
    free(text);
}

static char *describe_missing(const report_missing *old) {
    phrase words;
    FILE *out = phrase_begin(&words);
    fprintf(out, "%s: %s, ", old->hidden_because ? "Not seen" : "Gone",
            verdict_name(old->finding.verdict));
    phrase_add(out, "", describe_missing_amount(old), "");
    phrase_add(out, ", ", describe_label(&old->finding), "");
    return phrase_end(&words);
}

static void summarize_lists(const sweep_report *report, FILE *out) {
    for (size_t i = 0, count = report->baseline.missing.count; i < count; i++)
        write_list_item("Only in the baseline", i, count,
                        describe_missing(&report->baseline.missing.items[i]), out);
    for (size_t i = 0, count = report->unused_suppressions.count; i < count; i++)
        write_list_item("Unused suppressions", i, count,
                        describe_unused(&report->unused_suppressions.items[i]), out);
    for (size_t i = 0, count = report->blind_spots.count; i < count; i++)
        write_list_item("Blind spots", i, count, memory_copy_text(report->blind_spots.items[i]),
                        out);
}

void github_render_summary(const sweep_report *report, FILE *out) {
    SCOPED char *headline = describe_headline(report);
    SCOPED char *inference = describe_inference(report);
    // The file may already hold another command's summary, and end in the middle of a line.
    fprintf(out, "\n## gpuleak: %s, %s\n\n", describe_result(report), headline);
    if (*inference)
        fprintf(out, "%s\n\n", inference);

    run_index index = run_index_new(report);
    if (report->out_of_memory.count)
        write_preformatted(terminal_out_of_memory_text(&index, report->out_of_memory.items), out);
    summarize_findings(&index, true, out);
    const report_peak *peak = describe_leading_peak(report);
    if (peak)
        write_preformatted(terminal_peak_text(&index, peak), out);
    summarize_findings(&index, false, out);
    summarize_lists(report, out);
    run_index_free(&index);
}
