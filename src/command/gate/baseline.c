#include "gate/baseline.h"

#include "judge/thresholds.h"
#include "util/index_map.h"
#include "util/memory.h"

// Inputs and parameters differ from job to job, so a smaller change than this is noise.
static const double NOISE = 1.25;

// One report's findings of one family, added up.
typedef struct {
    size_t count;
    verdict gravest;
    bool within_run;
    bool out_of_memory;
    size_t runs;
    double figures[MEASURES];
    bool lacks[MEASURES];
} side;

// Findings that share a fingerprint or an alias. One report may have joined what the other has in
// pieces, so a family is compared as a whole.
typedef struct {
    size_t parent; // Itself, if it speaks for the family.
    side old;
    side now;
} family;

static size_t head_of(family *families, size_t index) {
    while (families[index].parent != index)
        index = families[index].parent = families[families[index].parent].parent;
    return index;
}

static void join(family *families, index_map *known, uint64_t fingerprint, size_t index) {
    size_t other = head_of(families, index_map_claim(known, fingerprint, index));
    families[head_of(families, index)].parent = other;
}

static void enter(family *families, index_map *known, const report_finding *finding, size_t index) {
    families[index].parent = index;
    join(families, known, finding->fingerprint, index);
    ARRAY_EACH (alias, finding->aliases)
        join(families, known, alias->fingerprint, index);
}

static int64_t figure_of(const report_finding *finding, measure_kind which) {
    bool piles_up = finding->verdict == VERDICT_LEAK || finding->verdict == VERDICT_CYCLE;
    bool repeats = piles_up && !finding->within_run && finding->runs.count > 1;
    return (const int64_t[]){
        [MEASURE_PER_RUN] = repeats ? finding->bytes_per_run : ABSENT,
        [MEASURE_PER_STEP] = finding->bytes_per_step,
        [MEASURE_PER_ALLOCATIONS] = finding->bytes_per_1000_allocations,
        [MEASURE_BYTES] = finding->bytes,
    }[which];
}

static void add(side *sum, const report_finding *finding) {
    sum->count++;
    sum->gravest = finding->verdict > sum->gravest ? finding->verdict : sum->gravest;
    sum->within_run |= finding->within_run;
    sum->out_of_memory |= finding->out_of_memory;
    sum->runs = finding->runs.count > sum->runs ? finding->runs.count : sum->runs;
    for (measure_kind which = 0; which < MEASURES; which++) {
        double figure = (double)figure_of(finding, which);
        double *total = &sum->figures[which];
        sum->lacks[which] |= figure <= 0;
        // Each run's orphan is a finding of its own, and more runs leave more.
        if (figure > 0 && finding->verdict != VERDICT_ORPHAN)
            *total += figure;
        else if (figure > *total)
            *total = figure;
    }
}

static bool exceeds(const side *one, const side *other, measure_kind which) {
    return one->figures[which] > other->figures[which] * NOISE;
}

// The first that both have. Time is never one: it depends on the machine and on its load.
static measure_kind choose_measure(const family *kin) {
    for (measure_kind which = 0; which < MEASURE_BYTES; which++)
        if (!kin->old.lacks[which] && !kin->now.lacks[which])
            return which;
    return MEASURE_BYTES;
}

static bool is_worse(const side *one, const side *other, measure_kind which, int64_t tolerance) {
    if (!exceeds(one, other, which))
        return false;
    double share = 1 - other->figures[which] / one->figures[which];
    // Garbage rises and falls with the collector, so its rate depends on where the job ended.
    bool is_chance =
        one->gravest == VERDICT_CYCLE && one->within_run && !exceeds(one, other, MEASURE_BYTES);
    return !is_chance && one->figures[MEASURE_BYTES] * share >= (double)tolerance;
}

// A larger share of the runs leak. The last run's memory may or may not have been counted.
static bool leaks_more_often(const family *kin, const sweep_report *report,
                             const sweep_report *old) {
    return kin->now.gravest == VERDICT_LEAK &&
           (double)kin->now.runs * (double)old->runs.count >
               (double)(kin->old.runs + 1) * (double)report->runs.count * NOISE;
}

static int64_t whole(double figure) {
    return figure < 0x1p53 ? (int64_t)figure : (int64_t)1 << 53;
}

static report_change compare(const report_finding *finding, const family *kin,
                             const sweep_report *report, const sweep_report *old) {
    bool now_does_harm = finding->verdict == VERDICT_LATE && finding->out_of_memory &&
                         kin->old.gravest == VERDICT_LATE && !kin->old.out_of_memory;
    if (kin->old.count == 0 || finding->verdict > kin->old.gravest || now_does_harm)
        return (report_change){.kind = CHANGE_NEW};
    int64_t tolerance = report->tolerance_bytes;
    measure_kind which = choose_measure(kin);
    if (which == MEASURE_PER_RUN && !exceeds(&kin->now, &kin->old, which) &&
        leaks_more_often(kin, report, old))
        which = MEASURE_BYTES;
    return (report_change){
        .kind = is_worse(&kin->now, &kin->old, which, tolerance)   ? CHANGE_GROWN
                : is_worse(&kin->old, &kin->now, which, tolerance) ? CHANGE_SHRUNK
                                                                   : CHANGE_SAME,
        .measure = which,
        .before = whole(kin->old.figures[which]),
        .after = whole(kin->now.figures[which]),
    };
}

// Why this report would not show the old finding even if it were still there, or NULL.
static const char *why_hidden(const sweep_report *report, const report_finding *old) {
    if (report->unjudged_because.count)
        return "this job could not be judged";
    if (report->still_running)
        return "this job is still running";
    if (report->cut_short)
        return "this job was cut short";
    if (old->memory != MEMORY_CPU && old->memory != MEMORY_HOST && report->memory == MEMORY_CPU)
        return "this job used no GPU";
    if (old->bytes < report->tolerance_bytes && old->verdict != VERDICT_ORPHAN)
        return "it is below this job's tolerance";
    if (!old->within_run && old->runs.count > report->runs.count &&
        report->runs.count < FEWEST_JUDGED_RUNS)
        return "this job had too few runs";
    return NULL;
}

// A leak that is now bounded is gone, though its holder is still listed.
static bool is_missing(const report_finding *old, const family *kin) {
    bool was_a_fault = old->verdict != VERDICT_KEPT || old->gates;
    return was_a_fault && (kin->now.count == 0 ||
                           (old->verdict > kin->now.gravest && kin->now.gravest < VERDICT_CYCLE));
}

void baseline_compare(sweep_report *report, const sweep_report *old, arena *kept) {
    size_t first_new = old->findings.count;
    size_t count = first_new + report->findings.count;
    SCOPED family *families = memory_new(count, sizeof *families);
    SCOPED index_map known = {0};
    for (size_t i = 0; i < first_new; i++)
        enter(families, &known, &old->findings.items[i], i);
    for (size_t i = first_new; i < count; i++)
        enter(families, &known, &report->findings.items[i - first_new], i);
    for (size_t i = 0; i < first_new; i++)
        add(&families[head_of(families, i)].old, &old->findings.items[i]);
    for (size_t i = first_new; i < count; i++)
        add(&families[head_of(families, i)].now, &report->findings.items[i - first_new]);

    for (size_t i = first_new; i < count; i++) {
        report_finding *finding = &report->findings.items[i - first_new];
        finding->since_baseline = compare(finding, &families[head_of(families, i)], report, old);
    }
    report->baseline.sweep = old->sweep;
    LIST_RESERVE(kept, report->baseline.missing, first_new);
    for (size_t i = 0; i < first_new; i++) {
        const report_finding *finding = &old->findings.items[i];
        if (is_missing(finding, &families[head_of(families, i)]))
            LIST_ADD(report->baseline.missing) =
                (report_missing){*finding, why_hidden(report, finding)};
    }
    baseline_compare_peaks(report, old, kept);
}
