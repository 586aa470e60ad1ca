#include "gate/gate.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/size.h"
#include "base/text.h"
#include "base/warn.h"
#include "gate/suppressions.h"
#include "report/fingerprint.h"
#include "util/memory.h"

enum { MEBIBYTE = 1 << 20, LARGEST_FILE = 4 * MEBIBYTE };

struct gate {
    // One bit for each verdict and kind of memory that --fail-on gave. With none, the default
    // holds.
    unsigned verdicts;
    unsigned memories;
    bool on_peak; // These two add to whatever else gates.
    bool on_host;
    bool has_max_peak;
    int64_t max_peak;
    suppression_file file;
    ARRAY(report_unused_rule) unused;
};

static unsigned verdict_bit(const char *name) {
    for (verdict which = 0; which <= VERDICT_ORPHAN; which++)
        if (strcasecmp(verdict_name(which), name) == 0)
            return 1U << which;
    return 0;
}

static unsigned memory_bit(const char *name) {
    for (memory_kind memory = 0; memory < MEMORY_KINDS; memory++)
        if (strcasecmp(memory_name(memory), name) == 0)
            return 1U << memory;
    return 0;
}

static bool parse_fail_on(gate *rules, const char *list) {
    SCOPED char *copy = memory_copy_text(list);
    char *rest = copy;
    bool known = true;
    for (const char *word = NULL; known && (word = strsep(&rest, ", \t\r\n"));) {
        rules->verdicts |= verdict_bit(word);
        rules->memories |= memory_bit(word);
        bool is_peak = strcasecmp(word, "peak") == 0;
        bool is_host = strcasecmp(word, memory_name(MEMORY_HOST)) == 0;
        rules->on_peak |= is_peak;
        rules->on_host |= is_host;
        known = !*word || verdict_bit(word) || memory_bit(word) || is_peak || is_host;
        if (!known)
            warn_user("--fail-on: \"%.80s\" is neither a verdict (leak, cycle, orphan, late, kept) "
                      "nor a kind of memory (device, pinned, cpu, host), nor peak.",
                      word);
    }
    return known;
}

static bool read_suppressions(gate *rules, const char *path) {
    FILE *in = fopen(path, "rbe");
    SCOPED char *bytes = memory_resize(NULL, LARGEST_FILE + 1);
    size_t size = in ? fread(bytes, 1, LARGEST_FILE + 1, in) : 0;
    suppressions_error error;
    bool parsed = false;
    if (!in || ferror(in))
        warn_user("cannot read the suppression file %s: %s. Check the path.", path,
                  strerror(errno));
    else if (size > LARGEST_FILE)
        warn_user("%s is over %s, too large for a suppression file. Check the path.", path,
                  size_format(LARGEST_FILE).text);
    else if (suppressions_parse(&rules->file, bytes, size, &error))
        parsed = true;
    else
        warn_user("%s:%d: %s", path, error.line, error.message);
    if (in)
        fclose(in);
    return parsed;
}

gate *gate_new(const char *fail_on, const char *suppressions) {
    gate *rules = memory_new(1, sizeof *rules);
    if ((!fail_on || parse_fail_on(rules, fail_on)) &&
        (!suppressions || read_suppressions(rules, suppressions)))
        return rules;
    gate_free(rules);
    return NULL;
}

bool gate_set_peak(gate *rules, const char *max_peak, bool has_baseline) {
    rules->has_max_peak = max_peak && size_parse(max_peak, &rules->max_peak);
    if (rules->on_peak && !has_baseline)
        warn_user("--fail-on peak needs --baseline OLD, to tell whether the peak has grown. For a "
                  "fixed budget, use --max-peak SIZE.");
    return !rules->on_peak || has_baseline;
}

void gate_free(gate *rules) {
    if (!rules)
        return;
    suppressions_clear(&rules->file);
    free(rules->unused.items);
    free(rules);
}

static bool verdict_gates(const gate *rules, const report_finding *finding) {
    if (rules->verdicts)
        return rules->verdicts & (1U << finding->verdict);
    // Mocks and tracers leave garbage, and a suite's owner has nothing to fix.
    bool is_harmless = finding->verdict == VERDICT_LATE ||
                       (finding->verdict == VERDICT_CYCLE && finding->among_tests);
    return is_harmless ? finding->out_of_memory : finding->verdict != VERDICT_KEPT;
}

static bool memory_gates(const gate *rules, const sweep_report *report, memory_kind memory) {
    if (memory == MEMORY_HOST)
        return rules->on_host;
    if (rules->memories)
        return rules->memories & (1U << memory);
    return memory != MEMORY_CPU || report->memory == MEMORY_CPU;
}

// Returns whether a rule or a comment covers it, and sets `used` for each rule that names it.
static bool suppress(const gate *rules, report_finding *finding, bool *used) {
    const suppression *covering = NULL;
    const suppression *exceeded = NULL;
    for (size_t i = 0; i < rules->file.rules.count; i++) {
        const suppression *rule = &rules->file.rules.items[i];
        if (!suppression_names(rule, finding))
            continue;
        used[i] = true;
        if (rule->max_bytes != SUPPRESSION_NO_CAP && finding->bytes > rule->max_bytes) {
            if (!exceeded || rule->max_bytes > exceeded->max_bytes)
                exceeded = rule;
        } else if (!covering) {
            covering = rule;
        }
    }

    finding->suppressed.line = covering ? covering->line : 0;
    finding->suppressed.reason = covering ? covering->reason : "";
    finding->suppressed.file = NULL;
    // A comment has no cap, and does not lift that of a rule.
    if (finding->keep && !covering && !exceeded) {
        finding->suppressed.line = finding->stored_at.line;
        finding->suppressed.reason = finding->keep;
        finding->suppressed.file = finding->stored_at.file;
    }
    finding->over_cap.line = exceeded && !covering ? exceeded->line : 0;
    finding->over_cap.max_bytes = exceeded && !covering ? exceeded->max_bytes : 0;
    return finding->suppressed.line != 0;
}

static void gate_peaks(const gate *rules, sweep_report *report) {
    report->peak_gate.has_max = rules->has_max_peak;
    report->peak_gate.max_bytes = rules->max_peak;
    report->peak_gate.on_growth = rules->on_peak;
    ARRAY_EACH (peak, report->peaks) {
        // Above a peak that was only sampled, it may be no higher than the true one was.
        bool has_grown = peak->change == CHANGE_GROWN && !peak->baseline_sampled;
        peak->gates =
            (rules->has_max_peak && peak->bytes > rules->max_peak) || (rules->on_peak && has_grown);
        if (peak->gates)
            report->result = RESULT_FAIL;
    }
}

void gate_apply(gate *rules, sweep_report *report) {
    SCOPED bool *used = memory_new(rules->file.rules.count, sizeof *used);
    report->result = report->unjudged_because.count ? RESULT_UNJUDGED : RESULT_PASS;
    ARRAY_EACH (finding, report->findings) {
        bool counts = !suppress(rules, finding, used) && verdict_gates(rules, finding) &&
                      memory_gates(rules, report, finding->memory);
        change_kind since = finding->since_baseline.kind;
        finding->known = counts && (since == CHANGE_SAME || since == CHANGE_SHRUNK);
        finding->gates = counts && !finding->known;
        if (finding->gates)
            report->result = RESULT_FAIL;
    }
    gate_peaks(rules, report);
    report->gates_on_host = rules->on_host;

    rules->unused.count = 0;
    ARRAY_EACH (rule, rules->file.rules)
        if (!used[rule - rules->file.rules.items])
            *ARRAY_APPEND(rules->unused) = (report_unused_rule){rule->line, rule->text};
    report->unused_suppressions.items = rules->unused.items;
    report->unused_suppressions.count = rules->unused.count;
}

static void write_rule(const report_finding *finding, FILE *out) {
    char text[200];
    int64_t bytes = finding->bytes;
    fprintf(out, "fingerprint %s", fingerprint_format(finding->fingerprint).text);
    // A team that capped this finding keeps a cap on it.
    if (finding->over_cap.line)
        fprintf(out, " max=%lldMiB", (long long)((bytes + MEBIBYTE - 1) / MEBIBYTE));
    fprintf(out, " # known %s of %s", verdict_name(finding->verdict), size_format(bytes).text);
    if (finding->held_by.count)
        fprintf(out, " (%s)", text_printable(text, sizeof text, finding->held_by.items->text));
    fputc('\n', out);
}

void gate_write_suppressions(const gate *rules, const sweep_report *report, FILE *out) {
    suppressions_write(&rules->file, out);
    ARRAY_EACH (finding, report->findings)
        if (finding->gates)
            write_rule(finding, out);
}
