// The members of report.json that compare it with its baseline.
#include <stdlib.h>

#include "base/secrets.h"
#include "report/fingerprint.h"
#include "report/json.h"
#include "util/memory.h"

void json_write_change(json_writer *json, const report_finding *finding) {
    if (finding->aliases.count) {
        json_begin_array(json, "aliases");
        ARRAY_EACH (alias, finding->aliases)
            json_write_text(json, NULL, fingerprint_format(alias->fingerprint).text);
        json_end_array(json);
    }
    report_change change = finding->since_baseline;
    if (change.kind == CHANGE_NO_BASELINE)
        return;
    json_begin_object(json, "baseline");
    json_write_text(json, "change", change_name(change.kind));
    if (change.kind != CHANGE_NEW) {
        json_write_text(json, "measure", measure_name(change.measure));
        json_write_integer(json, "before", change.before);
        json_write_integer(json, "after", change.after);
    }
    json_end_object(json);
}

static void write_missing(json_writer *json, const report_missing *old) {
    const report_finding *finding = &old->finding;
    json_begin_object(json, NULL);
    json_write_text(json, "verdict", verdict_name(finding->verdict));
    json_write_text(json, "fingerprint", fingerprint_format(finding->fingerprint).text);
    json_write_text(json, "memory", memory_name(finding->memory));
    json_write_integer(json, "bytes", finding->bytes > 0 ? finding->bytes : 0);
    json_begin_array(json, "held_by");
    ARRAY_EACH (step, finding->held_by) {
        char *text = memory_copy_text(step->text);
        secrets_hide_in_quotes(text);
        json_write_text(json, NULL, text);
        free(text);
    }
    json_end_array(json);
    if (old->hidden_because)
        json_write_text(json, "because", old->hidden_because);
    json_end_object(json);
}

void json_write_baseline(json_writer *json, const sweep_report *report) {
    if (!report->baseline.sweep)
        return;
    json_begin_object(json, "baseline");
    json_write_text(json, "sweep", report->baseline.sweep);
    for (int hidden = 0; hidden < 2; hidden++) {
        json_begin_array(json, hidden ? "not_seen" : "gone");
        ARRAY_EACH (old, report->baseline.missing)
            if ((old->hidden_because != NULL) == hidden)
                write_missing(json, old);
        json_end_array(json);
    }
    json_end_object(json);
}
