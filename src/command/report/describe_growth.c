// The phrases about how fast memory grows, and when it runs out.
#include <ctype.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/text.h"
#include "report/describe.h"
#include "util/memory.h"
#include "util/steps.h"

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, MEBIBYTE = 1 << 20 };
enum { LONGEST_NAME_IN_WARNING = 160 };

static char *rate_per(const char *unit, int64_t bytes) {
    return bytes > 0 ? memory_format("+%s per %s", size_format(bytes).text, unit)
                     : memory_copy_text("");
}

// Without steps, in the shortest unit of time that gives a mebibyte. What was too brief to be timed
// goes by the items of its collection.
static char *rate_within_run(int64_t per_step, int64_t per_second, int64_t per_item) {
    if (per_step > 0)
        return rate_per("step", per_step);
    if (per_second <= 0)
        return rate_per("item", per_item);
    if (per_second >= MEBIBYTE)
        return rate_per("second", per_second);
    if (per_second * MINUTE >= MEBIBYTE)
        return rate_per("minute", per_second * MINUTE);
    return rate_per("hour", per_second * HOUR);
}

char *describe_rate(const report_finding *leak) {
    if (leak->within_run)
        return rate_within_run(leak->bytes_per_step, leak->bytes_per_second, leak->bytes_per_item);
    return rate_per("run", leak->runs.count > 1 ? leak->bytes_per_run : 0);
}

char *describe_total_rate(const sweep_report *report) {
    int64_t per_step = 0;
    int64_t per_second = 0;
    bool all_have_steps = true;
    ARRAY_EACH (finding, report->findings) {
        if (finding->verdict != VERDICT_LEAK || !finding->within_run ||
            finding->memory != report->memory)
            continue;
        all_have_steps &= finding->bytes_per_step > 0;
        per_step += finding->bytes_per_step;
        per_second += finding->bytes_per_second > 0 ? finding->bytes_per_second : 0;
    }
    return rate_within_run(all_have_steps ? per_step : 0, per_second, 0);
}

// In the largest unit of which there are two.
char *describe_duration(int64_t seconds) {
    static const struct {
        int64_t seconds;
        const char *name;
    } units[] = {{1, "second"}, {MINUTE, "minute"}, {HOUR, "hour"}, {DAY, "day"}};
    size_t i = sizeof units / sizeof *units - 1;
    while (i > 0 && seconds < 2 * units[i].seconds)
        i--;
    size_t count = seconds < 1 ? 1 : (size_t)((seconds + units[i].seconds / 2) / units[i].seconds);
    return memory_format("%zu %s%s", count, units[i].name, describe_plural(count));
}

char *describe_measured(const report_finding *holder) {
    if (holder->measured_ms <= 0)
        return memory_copy_text("");
    SCOPED char *since = describe_duration((holder->measured_ms + 500) / 1000);
    return memory_format("measured after %s", since);
}

bool describe_forecasts_time(const report_finding *finding) {
    return finding->exhausts_in_seconds != ABSENT &&
           (finding->within_run || finding->exhausts_at_run <= 0);
}

static char *what_runs_out(const report_finding *finding) {
    if (finding->memory != MEMORY_HOST)
        return memory_format("GPU %lld", finding->device == ABSENT
                                             ? 0
                                             : shown_device(finding->device, finding->smi));
    return finding->limit_bytes > 0 ? memory_format("host memory (limited to %s)",
                                                    size_format(finding->limit_bytes).text)
                                    : memory_copy_text("host memory");
}

char *describe_forecast(const report_finding *finding) {
    SCOPED char *place = what_runs_out(finding);
    if (describe_forecasts_time(finding)) {
        SCOPED char *duration = describe_duration(finding->exhausts_in_seconds);
        *place = (char)toupper(*place);
        return memory_format("%s is full in about %s.", place, duration);
    }
    if (finding->exhausts_at_run > 0)
        return memory_format("At this rate run %lld exhausts %s.",
                             (long long)finding->exhausts_at_run, place);
    return memory_copy_text("");
}

const report_finding *describe_soonest_forecast(const sweep_report *report) {
    const report_finding *by_time = NULL;
    const report_finding *by_run = NULL;
    ARRAY_EACH (finding, report->findings) {
        if (describe_forecasts_time(finding) &&
            (!by_time || finding->exhausts_in_seconds < by_time->exhausts_in_seconds))
            by_time = finding;
        if (finding->exhausts_at_run > 0 &&
            (!by_run || finding->exhausts_at_run < by_run->exhausts_at_run))
            by_run = finding;
    }
    if (report->out_of_memory.count)
        return NULL;
    return by_time ? by_time : by_run;
}

// Takes `text`, and clips it, so that what follows on the line is not lost.
static void write_name(const char *before, char *text, const char *after, FILE *out) {
    char printable[LONGEST_NAME_IN_WARNING];
    fprintf(out, "%s%s%s", before, text_printable(printable, sizeof printable, text), after);
    free(text);
}

static void write_cause(const report_finding *leak, FILE *out) {
    const report_frame *own = describe_own_frame(leak->allocated_at);
    if (!describe_names_holder(leak->held_by)) {
        if (own)
            write_name(", allocated at ", describe_frame(own), "", out);
        return;
    }
    write_name(", held by ", describe_holder(steps_to_cut(leak->held_by, leak->cut)), "", out);
    own = leak->stored_at.line > 0 ? &leak->stored_at : own;
    if (own && *own->file)
        write_name(
            " (",
            describe_frame(&(report_frame){.function = "", .file = own->file, .line = own->line}),
            ")", out);
}

// A search passes over a pass's lesser stacks, which rise with its graph until they are searched
// too.
static bool may_be_part_of_excused(const sweep_report *report, const report_finding *leak) {
    enum { LESSER_DIVISOR = 8 };
    if (!leak->held_by.count || leak->held_by.items->kind != STEP_UNKNOWN)
        return false;
    ARRAY_EACH (other, report->findings)
        if (other->bounded_by && other->within_run && other->bytes / LESSER_DIVISOR > leak->bytes)
            return true;
    return false;
}

const report_finding *describe_largest_leak(const sweep_report *report) {
    const report_finding *leak = NULL;
    ARRAY_EACH (finding, report->findings)
        if (finding->gates && finding->verdict == VERDICT_LEAK &&
            (!leak || finding->bytes > leak->bytes) && !may_be_part_of_excused(report, finding))
            leak = finding;
    // Host memory is worth a line without the gate, since the kernel's kill gives no warning.
    ARRAY_EACH (finding, report->findings)
        if (!leak && finding->memory == MEMORY_HOST && !finding->suppressed.line &&
            finding->exhausts_in_seconds != ABSENT)
            leak = finding;
    return leak;
}

char *describe_early_warning(const sweep_report *report) {
    const report_finding *leak = describe_largest_leak(report);
    if (!leak)
        return NULL;
    phrase words;
    FILE *out = phrase_begin(&words);
    fputs(leak->memory == MEMORY_HOST ? "leak of host memory: " : "leak: ", out);
    phrase_add(out, "", describe_rate(leak), ", ");
    fprintf(out, "%s so far", size_format(leak->bytes).text);
    write_cause(leak, out);
    fputc('.', out);
    phrase_add(out, " ", describe_forecast(leak), "");
    return phrase_end(&words);
}
