// One test case for the sweep as a whole, one for its peak, and one for each finding.

#include "report/describe.h"
#include "report/fingerprint.h"
#include "report/markup.h"
#include "report/render.h"
#include "report/terminal.h"
#include "util/memory.h"

static void write_sweep(const run_index *index, FILE *out) {
    const sweep_report *report = index->report;
    fputs("    <testcase classname=\"gpuleak\" name=\"the sweep could be judged\">\n", out);
    if (report->result == RESULT_UNJUDGED) {
        fputs("      <error type=\"unjudged\" message=\"", out);
        ARRAY_EACH (reason, report->unjudged_because) {
            fputs(reason == report->unjudged_because.items ? "" : " ", out);
            markup_write(*reason, out);
        }
        fputs("\"/>\n", out);
    }
    fputs("      <system-out>", out);
    markup_take_lines(terminal_report_text(index), out);
    fputs("</system-out>\n    </testcase>\n", out);
}

// The name holds no size or run, so that CI can follow a finding from build to build.
static void begin_case(const report_finding *finding, FILE *out) {
    fputs("    <testcase classname=\"gpuleak.", out);
    markup_write(verdict_name(finding->verdict), out);
    fputs("\" name=\"", out);
    markup_take(describe_holder(finding->held_by), out);
    fputs(" (", out);
    markup_write(fingerprint_format(finding->fingerprint).text, out);
    fputs(")\"", out);
    const report_frame *frame = describe_own_frame(finding->allocated_at);
    if (frame && *frame->file) {
        fputs(" file=\"", out);
        markup_write(frame->file, out);
        fprintf(out, "\" line=\"%lld\"", (long long)frame->line);
    }
    fputs(">\n", out);
}

static void write_finding(const run_index *index, const report_finding *finding, FILE *out) {
    begin_case(finding, out);
    if (finding->gates) {
        fputs("      <failure type=\"", out);
        markup_write(verdict_name(finding->verdict), out);
        fputs("\" message=\"", out);
        markup_take(describe_amount(index->report, finding), out);
        fputs("\">", out);
        markup_take_lines(terminal_finding_text(index, finding), out);
        fputs("</failure>\n", out);
    } else {
        if (finding->suppressed.line) {
            fputs("      <skipped message=\"", out);
            markup_take(describe_suppression(finding), out);
            fputs("\"/>\n", out);
        } else if (finding->known) {
            fputs("      <skipped message=\"Known from the baseline: ", out);
            markup_take(describe_change(finding), out);
            fputs("\"/>\n", out);
        }
        fputs("      <system-out>", out);
        markup_take_lines(terminal_finding_text(index, finding), out);
        fputs("</system-out>\n", out);
    }
    fputs("    </testcase>\n", out);
}

// One case stands for all GPUs, so that its name is the same on any machine.
static void write_peak(const run_index *index, const report_peak *peak, FILE *out) {
    fputs("    <testcase classname=\"gpuleak.peak\" name=\"the peak\">\n", out);
    if (peak->gates) {
        fputs("      <failure type=\"peak\" message=\"", out);
        markup_take(describe_peak_verdict(index->report), out);
        fputs("\">", out);
    } else {
        fputs("      <system-out>", out);
    }
    markup_take_lines(terminal_peak_text(index, peak), out);
    fprintf(out, "</%s>\n    </testcase>\n", peak->gates ? "failure" : "system-out");
}

void junit_render(const sweep_report *report, FILE *out) {
    const report_peak *peak = describe_leading_peak(report);
    int failures = peak && peak->gates;
    int skipped = 0;
    ARRAY_EACH (finding, report->findings) {
        failures += finding->gates;
        skipped += finding->suppressed.line || finding->known;
    }
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
            "  <testsuite name=\"gpuleak\" tests=\"%zu\" failures=\"%d\" errors=\"%d\" "
            "skipped=\"%d\">\n",
            report->findings.count + 1 + (peak != NULL), failures,
            report->result == RESULT_UNJUDGED, skipped);
    run_index index = run_index_new(report);
    write_sweep(&index, out);
    if (peak)
        write_peak(&index, peak, out);
    ARRAY_EACH (finding, report->findings)
        write_finding(&index, finding, out);
    run_index_free(&index);
    fputs("  </testsuite>\n</testsuites>\n", out);
}
