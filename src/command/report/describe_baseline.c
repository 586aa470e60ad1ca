// The phrases that compare a report with its baseline.

#include "base/size.h"
#include "report/describe.h"
#include "util/memory.h"

const char *describe_change_label(const report_finding *finding) {
    if (finding->verdict == VERDICT_KEPT && !finding->gates && !finding->known)
        return "";
    return (const char *const[]){"", "new", "grown", "known",
                                 "shrunk"}[finding->since_baseline.kind];
}

char *describe_change(const report_finding *finding) {
    report_change change = finding->since_baseline;
    if (!*describe_change_label(finding) || change.kind == CHANGE_NEW)
        return memory_copy_text("");
    const char *unit = (const char *const[]){"per run", "per step", "per 1,000 allocations",
                                             "in all"}[change.measure];
    return memory_format("%s %s, and now %s", size_format(change.before).text, unit,
                         size_format(change.after).text);
}

char *describe_missing_amount(const report_missing *old) {
    return describe_amount(&(sweep_report){0}, &old->finding);
}

char *describe_comparison(const sweep_report *report) {
    enum { GONE = CHANGE_SHRUNK + 1, NOT_SEEN, KINDS };
    static const char *const names[KINDS] = {"",       "new",  "grown",   "known",
                                             "shrunk", "gone", "not seen"};
    size_t counts[KINDS] = {0};
    ARRAY_EACH (finding, report->findings)
        if (*describe_change_label(finding) && !finding->suppressed.line)
            counts[finding->since_baseline.kind]++;
    ARRAY_EACH (old, report->baseline.missing)
        counts[old->hidden_because ? NOT_SEEN : GONE]++;
    phrase words;
    FILE *out = phrase_begin(&words);
    bool any = false;
    for (int kind = CHANGE_NEW; kind < KINDS; kind++) {
        if (counts[kind])
            fprintf(out, "%s %zu %s", any ? "," : "Since the baseline:", counts[kind], names[kind]);
        any |= counts[kind] > 0;
    }
    const report_peak *peak = describe_leading_peak(report);
    change_kind change = peak ? peak->change : CHANGE_SAME;
    if (any)
        fputc('.', out);
    else if (report->baseline.sweep && report->result != RESULT_UNJUDGED && change != CHANGE_GROWN)
        fputs(change == CHANGE_NEW ? "No finding is new since the baseline, which has no such peak."
                                   : "Nothing is new since the baseline.",
              out);
    return phrase_end(&words);
}
