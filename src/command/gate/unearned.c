#include "gate/unearned.h"

#include "util/memory.h"

// A rate is known before a job's end, while a size may yet grow.
static const char *doubt_about_findings(const sweep_report *report) {
    bool is_at_stake = false;
    ARRAY_EACH (finding, report->findings)
        is_at_stake |= finding->known && finding->since_baseline.measure == MEASURE_BYTES;
    if (!is_at_stake || !(report->cut_short || report->still_running))
        return NULL;
    return "A job that has not reached its end cannot show that the baseline's findings are no "
           "worse. Let it finish, and stop a server in a way that lets it exit by itself.";
}

static const char *doubt_about_peaks(const sweep_report *report) {
    bool on_growth = report->peak_gate.on_growth;
    if (!report->peak_gate.has_max && !on_growth)
        return NULL;
    if (report->peaks.count == 0)
        return "The gate is on the peak, and none was measured. Run the job again with this "
               "release, or leave out --max-peak and --fail-on peak.";
    if (report->cut_short || report->still_running || report->crashed)
        return "A job that has not reached its end, or ended with an error, may not have reached "
               "its peak. Let it finish, and stop a server in a way that lets it exit by itself.";
    ARRAY_EACH (peak, report->peaks) {
        if (peak->sampled)
            return "The peak is only the most that a census saw, so it may be higher than the gate "
                   "allows. Leave out --max-peak and --fail-on peak for this job.";
        if (on_growth && (peak->change == CHANGE_NEW || peak->change == CHANGE_NO_BASELINE))
            return "There is no baseline with a peak in this kind of memory, so --fail-on peak has "
                   "nothing to compare with. Make a new baseline, on the same kind of machine.";
        if (on_growth && peak->change == CHANGE_GROWN)
            return "The baseline's peak is only the most that a census saw, so this one may or may "
                   "not have grown. Make a new baseline.";
    }
    return NULL;
}

static void append(text_list *texts, const char *text, arena *kept) {
    text_list longer = {0};
    LIST_RESERVE(kept, longer, texts->count + 1);
    ARRAY_EACH (each, *texts)
        LIST_ADD(longer) = *each;
    LIST_ADD(longer) = text;
    *texts = longer;
}

void unearned_check(sweep_report *report, arena *kept) {
    const char *reason = doubt_about_findings(report);
    reason = reason ? reason : doubt_about_peaks(report);
    if (!reason && report->gates_on_host && report->host_is_unsplit)
        reason = "The gate is on host memory, and some of its rise has no known cause. Let the job "
                 "run for longer, or leave out --fail-on host.";
    if (report->result != RESULT_PASS || !reason)
        return;
    append(&report->unjudged_because, reason, kept);
    append(&report->blind_spots, reason, kept);
    report->result = RESULT_UNJUDGED;
}
