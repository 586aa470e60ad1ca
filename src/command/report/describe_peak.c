// The phrases about a peak.
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "report/describe.h"
#include "util/memory.h"

char *describe_peak_place(const report_peak *peak) {
    int64_t rank = peak->rank;
    return describe_place(&(report_finding){.memory = peak->memory,
                                            .device = peak->device,
                                            .smi = peak->smi,
                                            .ranks = {&rank, rank != ABSENT}});
}

char *describe_peak(const run_index *index, const report_peak *peak) {
    phrase words;
    FILE *out = phrase_begin(&words);
    fprintf(out, "%s%s", peak->sampled ? "at least " : "", size_format(peak->bytes).text);
    if (peak->capacity_bytes > 0)
        fprintf(out, " of %s", size_format(peak->capacity_bytes).text);
    phrase_add(out, ", ", describe_peak_place(peak), "");
    if (peak->step > 0)
        fprintf(out, ", in step %lld", (long long)peak->step);
    const char *name =
        peak->run && index->report->runs.count > 1 ? run_index_name(index, peak->run) : "";
    if (*name)
        fprintf(out, "%s %s%s", peak->step > 0 ? " of" : ", in",
                strncmp(name, "run ", 4) == 0 ? "" : "run ", name);
    if (peak->sampled)
        fputs(" (the most that a census saw)", out);
    return phrase_end(&words);
}

char *describe_peak_budget(const sweep_report *report, const report_peak *peak) {
    int64_t budget = report->peak_gate.max_bytes;
    if (!report->peak_gate.has_max)
        return memory_copy_text("");
    return memory_format("%s %s --max-peak %s", size_format(llabs(peak->bytes - budget)).text,
                         peak->bytes > budget ? "over" : "under", size_format(budget).text);
}

char *describe_peak_change(const report_peak *peak) {
    if (peak->change == CHANGE_NO_BASELINE)
        return memory_copy_text("");
    if (peak->change == CHANGE_NEW)
        return memory_copy_text("no peak to compare with");
    int64_t before = peak->baseline_bytes;
    int64_t rise = peak->bytes - before;
    if (rise == 0)
        return memory_format("%s, as now", size_format(before).text);
    return memory_format("%s, and now %s %s (%+.0f%%)", size_format(before).text,
                         size_format(llabs(rise)).text, rise > 0 ? "more" : "less",
                         100.0 * (double)rise / (double)before);
}

// It rounds down, since a batch above the forecast might not fit.
char *describe_room(const report_peak *peak) {
    long long percent = peak->batch_percent;
    if (percent <= 0)
        return memory_copy_text("");
    if (percent < 100)
        return memory_format("for about %lld%% of this batch", percent);
    if (percent < 110)
        return memory_copy_text("for this batch, and little more");
    if (percent < 1000 && percent % 100 >= 10)
        return memory_format("for about %lld.%lld times this batch", percent / 100,
                             percent % 100 / 10);
    return memory_format("for about %lld times this batch", percent / 100);
}

// A variable of a library's function, such as a layer's `input`, says less than the user's line.
static bool has_telling_holder(const report_piece *piece) {
    if (piece->held_by.count == 0 || !describe_names_holder(piece->held_by))
        return false;
    const path_step *root = piece->held_by.items;
    ARRAY_EACH (frame, piece->allocated_at)
        if (!frame->library && strstr(root->text, frame->function))
            return true;
    return root->kind != STEP_FRAME;
}

char *describe_piece(const report_piece *piece) {
    const report_frame *own = describe_own_frame(piece->allocated_at);
    if (has_telling_holder(piece))
        return describe_holder(piece->held_by);
    if (!own)
        return memory_copy_text(piece->what);
    phrase words;
    FILE *out = phrase_begin(&words);
    fputs(piece->what, out);
    phrase_add(out, " from ", describe_frame(own), "");
    return phrase_end(&words);
}

char *describe_added(const report_piece *piece) {
    const report_frame *own = describe_own_frame(piece->allocated_at);
    phrase words;
    FILE *out = phrase_begin(&words);
    phrase_add(out, "", describe_piece(piece), "");
    if (own && has_telling_holder(piece))
        phrase_add(out, ", from ", describe_frame(own), "");
    return phrase_end(&words);
}

bool describe_is_worth_saving(const sweep_report *report, const report_peak *peak,
                              const report_avoidable *item) {
    return item->bytes >= peak->bytes / SAVING_DIVISOR && item->bytes >= report->tolerance_bytes;
}

report_finding describe_as_finding(const report_avoidable *item) {
    return (report_finding){
        .advice = item->advice, .stored_at = item->stored_at, .edits = item->edits};
}

const report_finding *describe_same_fix(const sweep_report *report, const report_avoidable *item) {
    ARRAY_EACH (finding, report->findings) {
        size_t shared = 0;
        ARRAY_EACH (edit, finding->edits)
            ARRAY_EACH (own, item->edits)
                shared += edit->line == own->line && strcmp(edit->file, own->file) == 0 &&
                          strcmp(edit->after, own->after) == 0;
        if (shared && shared == item->edits.count)
            return finding;
    }
    return NULL;
}

const report_peak *describe_leading_peak(const sweep_report *report) {
    ARRAY_EACH (peak, report->peaks)
        if (peak->gates)
            return peak;
    ARRAY_EACH (peak, report->peaks)
        if (peak->change == CHANGE_GROWN)
            return peak;
    const report_peak *highest = report->peaks.count ? report->peaks.items : NULL;
    bool matters = highest && (highest->bytes >= report->tolerance_bytes ||
                               report->peak_gate.has_max || highest->change == CHANGE_SHRUNK);
    return matters ? highest : NULL;
}

char *describe_peak_verdict(const sweep_report *report) {
    const report_peak *peak = describe_leading_peak(report);
    phrase words;
    FILE *out = phrase_begin(&words);
    bool is_over = peak && report->peak_gate.has_max && peak->bytes > report->peak_gate.max_bytes;
    if (is_over)
        phrase_add(out, "The peak is ", describe_peak_budget(report, peak), ".");
    if (peak && (peak->change == CHANGE_GROWN || peak->change == CHANGE_SHRUNK))
        fprintf(out, "%s%s has %s from %s to %s since the baseline.", is_over ? " " : "",
                is_over ? "It" : "The peak", change_name(peak->change),
                size_format(peak->baseline_bytes).text, size_format(peak->bytes).text);
    return phrase_end(&words);
}
