#include "base/hash.h"
#include "judge/findings/holders.h"
#include "judge/findings/over_time.h"
#include "judge/findings/rates.h"
#include "judge/findings/sections.h"
#include "judge/findings/views.h"

// The causes of one key, gravest and largest first: that one speaks for the rest.
typedef LIST(const cause) same_causes;

DEFINE_ORDER(by_key_then_gravity, cause,
             COMPARE(a->key, b->key) ?: COMPARE(b->verdict, a->verdict) ?: COMPARE(b->bytes, a->bytes))

typedef ARRAY(report_point) amounts;

// Sorts by place, and adds up the amounts that share one.
static void combine(amounts *list) {
    ARRAY_SORT_BY(*list, at, 1);
    size_t kept = 0;
    ARRAY_EACH (next, *list)
        if (kept && list->items[kept - 1].at == next->at)
            list->items[kept - 1].bytes += next->bytes;
        else
            list->items[kept++] = *next;
    list->count = kept;
}

static int64_t median(amounts *list) {
    if (list->count == 0)
        return 0;
    ARRAY_SORT_BY(*list, bytes, 1);
    return (list->items[(list->count - 1) / 2].bytes + list->items[list->count / 2].bytes) / 2;
}

static int64_t index_of_run(process *one, size_t number) {
    return (int64_t)process_run(one, number)->sweep_index;
}

// Growth within a run is that run's. Zero if it was in none.
static size_t run_of_rise(const cause *subject) {
    return cause_rose_within_run(subject) ? cause_moment(subject, subject->rise.end)->runs_begun
                                          : 0;
}

// What the remainder began from is CUDA's own, and no run's.
static bool is_left_by_run(const cause *subject, const slice *cut) {
    return subject->table->at_run_ends &&
           (subject->by != BY_REMAINDER || cut->from > subject->rise.first);
}

// For the caller to free. A leak that began late may have left trifles in the runs before its rise.
static amounts left_by_runs(same_causes causes, bool since_rise) {
    amounts by_run = {0};
    ARRAY_EACH (subject, causes) {
        ARRAY_EACH (cut, subject->slices)
            if (is_left_by_run(subject, cut) && !(since_rise && cut->from < subject->rise.first))
                *ARRAY_APPEND(by_run) =
                    (report_point){index_of_run(subject->owner, cut->run), cut->bytes};
        if (run_of_rise(subject))
            *ARRAY_APPEND(by_run) =
                (report_point){index_of_run(subject->owner, run_of_rise(subject)), subject->bytes};
    }
    combine(&by_run);
    return by_run;
}

static void add_runs(report_finding *finding, sweep *all, same_causes causes) {
    SCOPED amounts by_run = left_by_runs(causes, false);
    ARRAY_EACH (left, by_run)
        *ARENA_APPEND(all->kept, finding->runs) = all->runs.items[left->at].id;
    int64_t growth = rates_per_run(causes.items);
    SCOPED amounts in_rise = growth ? (amounts){0} : left_by_runs(causes, true);
    finding->bytes_per_run = larger(0, growth ? growth : median(&in_rise));
}

static void add_timeline(report_finding *finding, sweep *all, same_causes causes) {
    SCOPED amounts steps = {0};
    ARRAY_EACH (subject, causes) {
        process *one = subject->owner;
        ARRAY_EACH (cut, subject->slices) {
            if (!is_left_by_run(subject, cut))
                continue;
            *ARRAY_APPEND(steps) =
                (report_point){index_of_run(one, one->ended.items[cut->from]), cut->bytes};
            if (cut->to < one->counted)
                *ARRAY_APPEND(steps) =
                    (report_point){index_of_run(one, one->ended.items[cut->to]), -cut->bytes};
        }
    }
    combine(&steps);
    int64_t held = 0;
    ARRAY_EACH (next, steps)
        if (next->bytes)
            *ARENA_APPEND(all->kept, finding->timeline) =
                (report_point){next->at, larger(0, held += next->bytes)};
}

static void add_last_garbage(report_finding *finding, sweep *all, same_causes causes) {
    ARRAY_EACH (subject, causes) {
        process *one = subject->owner;
        int64_t bytes = 0;
        ARRAY_EACH (cut, subject->slices)
            bytes += cut->to < one->counted && cut->runs_ended >= one->ended.count ? cut->bytes : 0;
        if (bytes > 0 && cause_is_garbage(subject) && subject->table->at_run_ends)
            *ARENA_APPEND(all->kept, finding->last_garbage) =
                (report_point){index_of_run(one, one->ended.items[one->counted - 1]), bytes};
    }
}

static report_finding describe(sweep *all, same_causes causes) {
    const cause *subject = causes.items;
    int64_t bytes = 0;
    ARRAY_EACH (other, causes)
        bytes += other->bytes;
    report_finding finding = holders_describe(all, subject, bytes);
    ARRAY_EACH (other, causes)
        finding.out_of_memory |= other->out_of_memory;
    finding.among_tests = process_runs_tests(subject->owner);
    finding.over_time = over_time_of_causes(all, causes.items, causes.count);
    int64_t measured_us = finding.within_run ? cause_moment(subject, subject->rise.end)->time_us
                                             : subject->searched_us;
    if (subject->verdict == VERDICT_KEPT && measured_us)
        finding.measured_ms = larger(1, (measured_us - all->started_us) / 1000);
    add_runs(&finding, all, causes);
    add_timeline(&finding, all, causes);
    add_last_garbage(&finding, all, causes);
    holders_add_ranks(&finding, all, causes.items, causes.count);
    rates_add(&finding, all, subject);
    return finding;
}

static int compare_lines(const report_finding *a, const report_finding *b) {
    int order = 0;
    for (size_t i = 0; !order && i < a->allocated_at.count && i < b->allocated_at.count; i++)
        order = COMPARE(a->allocated_at.items[i].line, b->allocated_at.items[i].line);
    return order;
}

DEFINE_ORDER(by_fingerprint_then_lines, report_finding,
             COMPARE(a->fingerprint, b->fingerprint) ?: compare_lines(a, b))

// A stack's fingerprint has no lines, so two leaks in one function would share it. They are
// numbered in the order of their lines.
static void tell_apart(sweep *all) {
    ARRAY_SORT(all->report.findings, by_fingerprint_then_lines);
    report_finding before = {0};
    uint64_t number = 0;
    ARRAY_EACH (finding, all->report.findings) {
        if (finding->verdict < VERDICT_CYCLE || finding->holder == HOLDER_OBJECT)
            continue;
        number = finding->fingerprint == before.fingerprint
                     ? number + (by_fingerprint_then_lines(finding, &before) != 0)
                     : 0;
        before = *finding;
        finding->fingerprint =
            number ? hash_word(finding->fingerprint, number) : finding->fingerprint;
    }
}

void findings_list(sweep *all) {
    SCOPED cause_list causes = {0};
    ARRAY_EACH (one, all->processes)
        views_find(all, *one, &causes);
    ARRAY_SORT(causes, by_key_then_gravity);
    for (size_t first = 0, end = 0; first < causes.count; first = end) {
        // A rank that holds a bounded amount is not named for another rank's leak.
        const cause *subject = &causes.items[first];
        while (end < causes.count && causes.items[end].key == subject->key &&
               (causes.items[end].verdict == subject->verdict || causes.items[end].owner->rank < 0))
            end++;
        *ARENA_APPEND(all->kept, all->report.findings) =
            describe(all, (same_causes){subject, end - first});
    }
    tell_apart(all);
}
