#include "report/describe.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "report/cpp_name.h"
#include "util/memory.h"
#include "util/steps.h"

enum { NAMED_RUNS = 3, NAMED_RANKS = 8, LONG_LABEL = 60 };

FILE *phrase_begin(phrase *words) {
    *words = (phrase){0};
    return words->out = memory_checked(open_memstream(&words->text, &words->size));
}

char *phrase_end(phrase *words) {
    fclose(words->out);
    return words->text ? words->text : memory_copy_text("");
}

bool phrase_add(FILE *out, const char *before, char *text, const char *after) {
    bool any = *text;
    if (any)
        fprintf(out, "%s%s%s", before, text, after);
    free(text);
    return any;
}

const char *describe_plural(size_t count) {
    return count == 1 ? "" : "s";
}

const char *describe_result(const sweep_report *report) {
    if (report->result == RESULT_PASS && report->out_of_memory.count)
        return "OUT OF MEMORY";
    return (const char *const[]){"PASS", "FAIL", "UNJUDGED"}[report->result];
}

// Whether it means lost memory, and neither the gate nor a rule nor the baseline speaks of it.
static bool is_outside_gate(const report_finding *finding) {
    return finding->verdict >= VERDICT_CYCLE && !finding->gates && !finding->known &&
           !finding->suppressed.line;
}

static bool is_outside_gate_on_host(const report_finding *finding) {
    return is_outside_gate(finding) && finding->memory == MEMORY_HOST;
}

static bool is_outside_gate_elsewhere(const report_finding *finding) {
    return is_outside_gate(finding) && finding->memory != MEMORY_HOST;
}

static bool is_counted(const report_finding *finding) {
    return finding->gates ||
           (finding->verdict == VERDICT_LATE && !finding->known && !finding->suppressed.line);
}

// ", 1 leak, 2 cycles"
static char *count_verdicts(const sweep_report *report, bool (*wanted)(const report_finding *)) {
    static const verdict order[] = {VERDICT_LEAK, VERDICT_CYCLE, VERDICT_ORPHAN, VERDICT_LATE,
                                    VERDICT_KEPT};
    size_t counts[sizeof order / sizeof *order] = {0};
    ARRAY_EACH (finding, report->findings)
        counts[finding->verdict] += wanted(finding);
    phrase words;
    FILE *out = phrase_begin(&words);
    for (size_t i = 0; i < sizeof order / sizeof *order; i++) {
        size_t count = counts[order[i]];
        if (count)
            fprintf(out, ", %zu %s%s", count, verdict_name(order[i]),
                    order[i] >= VERDICT_CYCLE ? describe_plural(count) : "");
    }
    return phrase_end(&words);
}

static const char *describe_pass(const sweep_report *report) {
    bool any_lost = false;
    ARRAY_EACH (finding, report->findings)
        any_lost |= finding->verdict >= VERDICT_CYCLE;
    bool is_whole = !report->cut_short && !report->crashed && !report->out_of_memory.count;
    return any_lost                ? "nothing fails the gate"
           : report->still_running ? "nothing leaked so far"
           : is_whole              ? "no leaks"
                                   : "nothing leaked until then";
}

// Each clause starts with ", ".
static char *headline_clauses(const sweep_report *report) {
    phrase words;
    FILE *out = phrase_begin(&words);
    if (report->cut_short)
        fputs(report->still_running ? ", partly cut short" : ", cut short", out);
    if (report->still_running)
        fputs(", still running", out);
    if (report->result == RESULT_PASS && report->crashed && !report->out_of_memory.count)
        fputs(", but it ended with an error", out);
    if (report->runs.count)
        fprintf(out, ", %zu run%s", report->runs.count, describe_plural(report->runs.count));
    phrase_add(out, "", count_verdicts(report, is_counted), "");
    size_t suppressed = 0;
    ARRAY_EACH (finding, report->findings)
        suppressed += finding->suppressed.line != 0;
    if (suppressed)
        fprintf(out, ", %zu suppressed", suppressed);
    const report_peak *peak = describe_leading_peak(report);
    if (peak && peak->gates)
        fputs(", peak too high", out);
    if (report->result == RESULT_PASS)
        fprintf(out, ", %s", describe_pass(report));
    return phrase_end(&words);
}

char *describe_headline(const sweep_report *report) {
    phrase words;
    FILE *out = phrase_begin(&words);
    SCOPED char *clauses = headline_clauses(report);
    fprintf(out, "%s.", *clauses ? clauses + strlen(", ") : "too little was seen");
    SCOPED char *elsewhere = count_verdicts(report, is_outside_gate_elsewhere);
    SCOPED char *on_host = count_verdicts(report, is_outside_gate_on_host);
    SCOPED char *outside =
        memory_format("%s%s%s", elsewhere, on_host, *on_host ? " in host memory" : "");
    if (*outside)
        fprintf(out, " Not gated: %s.", outside + strlen(", "));
    phrase_add(out, " ", describe_comparison(report), "");
    phrase_add(out, " ", describe_peak_verdict(report), "");

    const report_finding *soonest = describe_soonest_forecast(report);
    if (soonest)
        phrase_add(out, " ", describe_forecast(soonest), "");
    if (report->out_of_memory.count)
        fprintf(
            out, " GPU %lld ran out of memory.",
            shown_device(report->out_of_memory.items->device, report->out_of_memory.items->smi));
    return phrase_end(&words);
}

char *describe_inference(const sweep_report *report) {
    size_t inferred = 0;
    ARRAY_EACH (run, report->runs)
        inferred += run->inferred;
    if (!inferred || report->runs.count == 1)
        return memory_copy_text("");
    char which[48] = "These runs were";
    if (inferred < report->runs.count)
        snprintf(which, sizeof which, "%zu run%s", inferred, inferred == 1 ? " was" : "s were");
    return memory_format("%s inferred from what the program did. To mark runs yourself, use "
                         "--run-function NAME or `with gpuleak.run(name):`.",
                         which);
}

static void write_ranks(integer_list ranks, FILE *out) {
    if (ranks.count > NAMED_RANKS) {
        fprintf(out, ", %zu ranks", ranks.count);
        return;
    }
    for (size_t i = 0; i < ranks.count; i++) {
        if (i == 0)
            fprintf(out, ", rank%s", describe_plural(ranks.count));
        fprintf(out, "%s %lld", i ? "," : "", (long long)ranks.items[i]);
    }
}

char *describe_place(const report_finding *finding) {
    phrase words;
    FILE *out = phrase_begin(&words);
    if (finding->memory == MEMORY_CPU)
        fputs("CPU", out);
    else if (finding->memory == MEMORY_PINNED)
        fputs("pinned host memory", out);
    else if (finding->memory == MEMORY_HOST)
        fputs("host memory", out);
    else if (finding->device >= 0)
        fprintf(out, "GPU %lld", shown_device(finding->device, finding->smi));
    else
        fputs("GPU", out);
    if (finding->workers > 0)
        fprintf(out, " of %lld worker%s", (long long)finding->workers,
                describe_plural((size_t)finding->workers));
    write_ranks(finding->ranks, out);
    return phrase_end(&words);
}

bool describe_lingered(const report_finding *finding) {
    return finding->gc_helps && finding->verdict <= VERDICT_LATE;
}

bool describe_is_plain_holder(const sweep_report *report, const report_finding *finding) {
    bool is_one_job = report->runs.count == 1 && report->runs.items->inferred;
    return finding->verdict == VERDICT_KEPT && (finding->runs.count == 0 || is_one_job) &&
           !finding->gc_helps && !finding->known && !finding->gates && !finding->suppressed.line &&
           !finding->over_cap.line;
}

char *describe_amount(const sweep_report *report, const report_finding *finding) {
    phrase words;
    FILE *out = phrase_begin(&words);
    size_text total = size_format(finding->bytes);
    if (finding->verdict == VERDICT_LEAK) {
        bool grows = phrase_add(out, "", describe_rate(finding), ", ") || finding->within_run;
        fprintf(out, "%s %s", total.text, grows ? "in all" : "never freed");
    } else if (finding->verdict == VERDICT_CYCLE) {
        fprintf(out, "up to %s waiting for the garbage collector", total.text);
    } else if (finding->verdict == VERDICT_ORPHAN) {
        fprintf(out, "%s held by a process that outlived its run",
                finding->bytes ? total.text : "memory");
    } else if (describe_lingered(finding)) {
        fprintf(out, "%s of garbage that lingered until the collector ran", total.text);
    } else if (finding->verdict == VERDICT_LATE) {
        fprintf(out, "%s freed late, adding to the next run's peak", total.text);
    } else if (finding->bounded_by) {
        if (finding->within_run)
            phrase_add(out, "", describe_rate(finding), ", ");
        fprintf(out, "%s, bounded (%s)", total.text, finding->bounded_by);
    } else {
        bool one_of_several = finding->runs.count == 1 && report->runs.count > 1;
        fprintf(out, "%s%s", total.text, one_of_several ? ", from one run" : "");
    }
    phrase_add(out, ", ", describe_place(finding), "");
    return phrase_end(&words);
}

char *describe_suppression(const report_finding *finding) {
    if (finding->suppressed.file)
        return memory_format("%s (comment at %s:%lld)", finding->suppressed.reason,
                             basename(finding->suppressed.file),
                             (long long)finding->suppressed.line);
    if (finding->suppressed.line)
        return memory_format("%s (suppression on line %lld)", finding->suppressed.reason,
                             (long long)finding->suppressed.line);
    if (finding->over_cap.line)
        return memory_format("The suppression on line %lld allows only %s.",
                             (long long)finding->over_cap.line,
                             size_format(finding->over_cap.max_bytes).text);
    return memory_copy_text("");
}

char *describe_out_of_memory(const run_index *index, const report_failure *event) {
    phrase words;
    FILE *out = phrase_begin(&words);
    fprintf(out, "GPU %lld", shown_device(event->device, event->smi));
    if (event->is_pool_full)
        fputs("'s pool", out);
    else if (event->limit_bytes > 0)
        fprintf(out, " (limited to %s)", size_format(event->limit_bytes).text);
    else if (event->capacity_bytes > 0)
        fprintf(out, " (%s)", size_format(event->capacity_bytes).text);
    fprintf(out, " had no room for %s", size_format(event->requested_bytes).text);
    const char *name = event->run ? run_index_name(index, event->run) : "";
    if (*name)
        fprintf(out, " in %s%s", strncmp(name, "run ", 4) == 0 ? "" : "run ", name);
    return phrase_end(&words);
}

bool describe_step_continues(const path_step *step) {
    return step->kind == STEP_ATTRIBUTE || step->kind == STEP_INTERNAL ||
           step->kind == STEP_FIELD || step->kind == STEP_ITEM;
}

bool describe_names_holder(holder_path steps) {
    step_kind root = steps.count ? steps.items->kind : STEP_UNKNOWN;
    return steps.count > 1 || (root != STEP_NATIVE && root != STEP_UNKNOWN);
}

char *describe_holder(holder_path steps) {
    phrase words;
    FILE *out = phrase_begin(&words);
    ARRAY_EACH (step, steps) {
        if (step != steps.items && !describe_step_continues(step))
            fputs(" → ", out);
        fputs(step->text, out);
    }
    return phrase_end(&words);
}

bool describe_is_cycle(holder_path steps) {
    return steps.count > 0 && steps.items->kind == STEP_CYCLE;
}

char *describe_second_holder(holder_path steps) {
    phrase words;
    phrase_add(phrase_begin(&words), "", describe_holder(steps),
               describe_is_cycle(steps) ? " (a reference cycle)" : "");
    return phrase_end(&words);
}

// Always a suffix of `path`, so that what is shown can be copied into a suppression.
static const char *short_path(const char *path) {
    static const char *const roots[] = {"/site-packages/", "/dist-packages/", "/lib/python3."};
    for (size_t i = 0; i < sizeof roots / sizeof *roots; i++) {
        const char *root = strstr(path, roots[i]);
        const char *end = root ? strchr(root + strlen(roots[i]) - 1, '/') : NULL;
        if (end)
            return end + 1;
    }
    char folder[PATH_MAX];
    size_t length = getcwd(folder, sizeof folder) ? strlen(folder) : 0;
    bool inside = length > 1 && strncmp(path, folder, length) == 0 && path[length] == '/';
    return inside ? path + length + 1 : path;
}

char *describe_frame(const report_frame *frame) {
    phrase words;
    FILE *out = phrase_begin(&words);
    const char *whole = strcmp(frame->function, "?") == 0 ? "" : frame->function;
    SCOPED char *function = frame->module ? cpp_name_shorten(whole) : memory_copy_text(whole);
    const char *place =
        *frame->file ? short_path(frame->file) : basename(frame->module ? frame->module : "");
    fputs(place, out);
    if (*frame->file && frame->line > 0)
        fprintf(out, ":%lld", (long long)frame->line);
    if (*place && *function)
        fputs(" in ", out);
    fputs(*place || *function ? function : "unknown code", out);
    return phrase_end(&words);
}

char *describe_library_line(const library_line *place) {
    SCOPED char *frame = describe_frame(
        &(report_frame){.function = place->function, .file = place->file, .line = place->line});
    return memory_format("%s (%s%s%s)", frame, place->package, *place->version ? " " : "",
                         place->version);
}

const report_frame *describe_own_frame(frame_list frames) {
    ARRAY_EACH (frame, frames)
        if (!frame->library)
            return frame;
    return frames.count ? frames.items : NULL;
}

char *describe_label(const report_finding *finding) {
    const report_frame *own = describe_own_frame(finding->allocated_at);
    holder_path steps = finding->held_by;
    if (own && !describe_names_holder(steps))
        return describe_frame(own);
    size_t length = 0;
    ARRAY_EACH (step, steps)
        length += strlen(step->text);
    return describe_holder(length > LONG_LABEL ? steps_to_cut(steps, finding->cut) : steps);
}

char *describe_runs(const run_index *index, text_list ids) {
    phrase words;
    FILE *out = phrase_begin(&words);
    for (size_t i = 0; i < ids.count && i < NAMED_RUNS; i++) {
        const char *name = run_index_name(index, ids.items[i]);
        fprintf(out, "%s%s", i ? ", " : "", name);
        if (run_index_is_shared(index, name))
            fprintf(out, " (%s)", ids.items[i]);
    }
    if (ids.count > NAMED_RUNS)
        fprintf(out, " and %zu more", ids.count - NAMED_RUNS);
    return phrase_end(&words);
}
