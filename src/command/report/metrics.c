// Prometheus's text format. A scraper refuses the whole file for one repeated series, and pays for
// each that it has ever seen. So things with the same labels are added up, and the rest are capped.
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "report/describe.h"
#include "report/fingerprint.h"
#include "report/render.h"
#include "util/memory.h"

enum { MOST_FINDINGS = 20, MOST_GPUS = 32, LONGEST_LABEL = 200 };

typedef struct {
    FILE *out;
    const char *sweep;
    const char *name; // Of the gauge that is being written.
} exposition;

// A finding's or a peak's gauges, and a GPU's beside its parts.
enum { BYTES, PER_SECOND, PER_RUN, AVOIDABLE };
enum { UNRECONCILED = BOOKS_PARTS, FULL_IN, FIGURES };

typedef struct {
    char *labels;
    int64_t figures[FIGURES]; // Each may be ABSENT.
} series;

typedef ARRAY(series) series_list;

static void write_label(const char *name, const char *value, FILE *out) {
    char printable[LONGEST_LABEL];
    fprintf(out, "%s=\"", name);
    for (const char *c = text_printable(printable, sizeof printable, value); *c; c++)
        fprintf(out, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    fputc('"', out);
}

static void begin_gauge(exposition *file, const char *name, const char *help) {
    file->name = name;
    fprintf(file->out, "# HELP gpuleak_%s %s\n# TYPE gpuleak_%s gauge\n", name, help, name);
}

// Takes `labels`, of which each starts with a comma, or NULL. The sweep's name lets several jobs
// write to one collector's folder.
static void write_sample(const exposition *file, char *labels, int64_t value) {
    if (value != ABSENT) {
        fprintf(file->out, "gpuleak_%s{", file->name);
        write_label("sweep", file->sweep, file->out);
        fprintf(file->out, "%s} %lld\n", labels ? labels : "", (long long)value);
    }
    free(labels);
}

static void write_figure(const exposition *file, series_list all, int which) {
    ARRAY_EACH (one, all)
        write_sample(file, memory_copy_text(one->labels), one->figures[which]);
}

// Takes `labels`. NULL if they are new and the list is full.
static series *claim(series_list *all, char *labels, size_t most) {
    series *found = NULL;
    ARRAY_EACH (one, *all)
        found = strcmp(one->labels, labels) == 0 ? one : found;
    if (found || all->count == most) {
        free(labels);
        return found;
    }
    found = ARRAY_APPEND(*all);
    found->labels = labels;
    for (int which = 0; which < FIGURES; which++)
        found->figures[which] = ABSENT;
    return found;
}

static void add(series *one, int which, int64_t value) {
    if (one && value >= 0)
        one->figures[which] = value + (one->figures[which] > 0 ? one->figures[which] : 0);
}

static void free_series(series_list all) {
    ARRAY_EACH (one, all)
        free(one->labels);
    free(all.items);
}

static void write_job(exposition *file, const sweep_report *report) {
    begin_gauge(file, "result", "1 for the job's result so far.");
    for (report_result result = 0; result <= RESULT_UNJUDGED; result++)
        write_sample(file, memory_format(",result=\"%s\"", result_name(result)),
                     result == report->result);
    begin_gauge(file, "running", "1 while a process of the job is at work.");
    write_sample(file, NULL, report->still_running);
    begin_gauge(file, "last_record_timestamp_seconds", "When the newest figure was taken.");
    write_sample(file, NULL, report->latest_us > 0 ? report->latest_us / 1000000 : ABSENT);
    begin_gauge(file, "in_use_bytes", "The least memory in use around the last checkpoint.");
    if (report->over_time.count)
        write_sample(file, memory_format(",memory=\"%s\"", memory_name(report->memory)),
                     report->over_time.items[report->over_time.count - 1].bytes);
    begin_gauge(file, "out_of_memory_events", "How often a GPU has run out of memory.");
    write_sample(file, NULL, (int64_t)report->out_of_memory.count);
}

static series *claim_gpu(series_list *gpus, int64_t device, smi_number smi) {
    return claim(gpus, memory_format(",gpu=\"%lld\"", shown_device(device, smi)), MOST_GPUS);
}

static void write_gpus(exposition *file, const sweep_report *report) {
    series_list gpus = {0};
    ARRAY_EACH (books, report->books) {
        series *gpu = claim_gpu(&gpus, books->device, books->smi);
        for (books_part part = 0; part < BOOKS_PARTS; part++)
            add(gpu, (int)part,
                part != BOOKS_REMAINDER || books->reconciled ? books->parts[part] : ABSENT);
        add(gpu, UNRECONCILED, !books->reconciled);
    }
    ARRAY_EACH (finding, report->findings) {
        int64_t seconds = finding->exhausts_in_seconds;
        bool is_due = seconds >= 0 && finding->memory != MEMORY_HOST;
        series *gpu = is_due ? claim_gpu(&gpus, finding->device, finding->smi) : NULL;
        if (gpu && (gpu->figures[FULL_IN] == ABSENT || seconds < gpu->figures[FULL_IN]))
            gpu->figures[FULL_IN] = seconds;
    }
    begin_gauge(file, "gpu_bytes", "The job's memory on a GPU, by part.");
    ARRAY_EACH (gpu, gpus)
        for (books_part part = 0; part < BOOKS_PARTS; part++)
            write_sample(file, memory_format("%s,part=\"%s\"", gpu->labels, books_part_name(part)),
                         gpu->figures[part]);
    begin_gauge(file, "gpu_unreconciled_processes",
                "Those whose remainder the driver does not give.");
    write_figure(file, gpus, UNRECONCILED);
    begin_gauge(file, "gpu_full_in_seconds", "The forecast, counted from the last checkpoint.");
    write_figure(file, gpus, FULL_IN);
    free_series(gpus);
}

static void write_host(exposition *file, const sweep_report *report) {
    int64_t soonest = ABSENT;
    ARRAY_EACH (finding, report->findings)
        if (finding->memory == MEMORY_HOST && finding->exhausts_in_seconds >= 0 &&
            (soonest == ABSENT || finding->exhausts_in_seconds < soonest))
            soonest = finding->exhausts_in_seconds;
    begin_gauge(file, "host_full_in_seconds", "The same for host memory, or the cgroup's limit.");
    write_sample(file, NULL, soonest);
}

static char *labels_of_peak(const report_peak *peak) {
    const char *memory = memory_name(peak->memory);
    return peak->device == ABSENT ? memory_format(",memory=\"%s\"", memory)
                                  : memory_format(",memory=\"%s\",gpu=\"%lld\"", memory,
                                                  shown_device(peak->device, peak->smi));
}

static void write_peaks(exposition *file, const sweep_report *report) {
    series_list peaks = {0};
    ARRAY_EACH (peak, report->peaks) {
        series *one = claim(&peaks, labels_of_peak(peak), MOST_GPUS);
        // Several machines' GPUs may have one number. The first is the highest.
        if (!one || one->figures[BYTES] != ABSENT)
            continue;
        add(one, BYTES, peak->bytes);
        add(one, AVOIDABLE, 0);
        ARRAY_EACH (item, peak->avoidable)
            add(one, AVOIDABLE, item->bytes);
    }
    begin_gauge(file, "peak_bytes", "The most that one process has had in use, without cache.");
    write_figure(file, peaks, BYTES);
    begin_gauge(file, "peak_avoidable_bytes", "What the report's advice would take off that.");
    write_figure(file, peaks, AVOIDABLE);
    free_series(peaks);
}

static void write_counts(exposition *file, const sweep_report *report) {
    int64_t counts[VERDICT_ORPHAN + 1][2] = {0};
    ARRAY_EACH (finding, report->findings)
        counts[finding->verdict][finding->gates]++;
    begin_gauge(file, "findings", "All findings, by verdict and by whether they fail the gate.");
    for (verdict which = 0; which <= VERDICT_ORPHAN; which++)
        for (int gates = 0; gates < 2; gates++)
            write_sample(file,
                         memory_format(",verdict=\"%s\",gates=\"%s\"", verdict_name(which),
                                       gates ? "true" : "false"),
                         counts[which][gates]);
}

static char *labels_of(const report_finding *finding) {
    phrase words;
    FILE *out = phrase_begin(&words);
    fprintf(out, ",verdict=\"%s\",fingerprint=\"%s\",memory=\"%s\",",
            verdict_name(finding->verdict), fingerprint_format(finding->fingerprint).text,
            memory_name(finding->memory));
    if (finding->device != ABSENT)
        fprintf(out, "gpu=\"%lld\",", shown_device(finding->device, finding->smi));
    SCOPED char *holder = describe_label(finding);
    write_label("holder", holder, out);
    return phrase_end(&words);
}

static void add_findings(series_list *all, const sweep_report *report, bool gating) {
    ARRAY_EACH (finding, report->findings) {
        if (finding->gates != gating)
            continue;
        series *one = claim(all, labels_of(finding), MOST_FINDINGS);
        add(one, BYTES, finding->bytes);
        add(one, PER_SECOND, finding->bytes_per_second);
        if (finding->verdict == VERDICT_LEAK && !finding->within_run && finding->runs.count > 1)
            add(one, PER_RUN, finding->bytes_per_run);
    }
}

static void write_findings(exposition *file, const sweep_report *report) {
    series_list findings = {0};
    add_findings(&findings, report, true);
    add_findings(&findings, report, false);
    begin_gauge(file, "finding_bytes",
                "The size of each of the first findings, failing ones first.");
    write_figure(file, findings, BYTES);
    begin_gauge(file, "finding_growth_bytes_per_second",
                "Its growth inside a run, or with no runs.");
    write_figure(file, findings, PER_SECOND);
    begin_gauge(file, "finding_growth_bytes_per_run", "Its growth from run to run.");
    write_figure(file, findings, PER_RUN);
    free_series(findings);
}

void metrics_render(const sweep_report *report, FILE *out) {
    exposition file = {.out = out, .sweep = report->sweep};
    write_job(&file, report);
    write_gpus(&file, report);
    write_host(&file, report);
    write_peaks(&file, report);
    write_counts(&file, report);
    write_findings(&file, report);
}
