#include "judge/verdicts/verdicts.h"

#include "earlier/replayed.h"
#include "judge/thresholds.h"
#include "judge/verdicts/excuses.h"
#include "judge/verdicts/joins.h"
#include "judge/verdicts/leftovers.h"
#include "judge/verdicts/objects.h"
#include "judge/verdicts/rises.h"

// Two runs are too few for a trend, and a second one that adds as much is no pass either.
static bool may_be_starting(const cause *subject, const int64_t *bytes) {
    int64_t tolerance = subject->table->tolerance;
    return subject->table->at_run_ends && subject->known == FEWEST_JUDGED_RUNS - 1 &&
           subject->repeats && !subject->turns_over && subject->by != BY_WORKSPACE &&
           !(subject->keeper && subject->keeper->model) &&
           (bytes[0] >= tolerance || subject->by == BY_REMAINDER) &&
           bytes[1] - bytes[0] >= tolerance;
}

// The most that it has had since. A journal may stop just as a regrown buffer is there twice.
static int64_t size_of_rise(const cause *subject, const int64_t *bytes) {
    bool has_end = subject->owner->exited || subject->rise.accumulates;
    int64_t most = 0;
    for (size_t i = subject->table->at_run_ends ? 0 : subject->rise.last;
         i < (has_end ? subject->table->moments.count : subject->known); i++)
        most = larger(most, bytes[i]);
    return most;
}

static void judge_rise(cause *subject, const int64_t *bytes) {
    subject->bytes = size_of_rise(subject, bytes);
    if (subject->by == BY_REMAINDER)
        objects_explain(subject, bytes);
    cover best = excuses_find(subject, bytes);
    subject->covered = best.level;
    if (best.level > 0 && subject->bytes - best.level < subject->table->tolerance) {
        subject->covered = COVERS_ALL;
        subject->bounded_by = best.words;
        return;
    }
    subject->undecided = excuses_is_seldom(subject) || subject->table->is_of_device ||
                         cause_is(subject, HOLDER_UNSEARCHED) ||
                         (!subject->rise.accumulates && earlier_lacks_checkpoints(subject->owner));
    // In host memory, garbage is a holder like any other, and is known by its rise.
    bool is_garbage = subject->table->memory == MEMORY_HOST && subject->by == BY_HOLDER &&
                      subject->keeper->gc_helps;
    subject->verdict = subject->undecided ? VERDICT_KEPT
                       : is_garbage       ? VERDICT_CYCLE
                                          : VERDICT_LEAK;
}

static void judge_cause(cause *subject) {
    subject->verdict = VERDICT_KEPT;
    subject->bytes = 0;
    // One run's memory cannot rise, and a sweep may have a great many such causes.
    bool is_of_one_run = subject->table->at_run_ends;
    ARRAY_EACH (cut, subject->slices) {
        is_of_one_run &= cut->from == subject->slices.items->from;
        subject->bytes += cut->bytes;
    }
    SCOPED int64_t *bytes = is_of_one_run ? NULL : cause_bytes(subject);
    if (bytes)
        subject->bytes = bytes[rises_top(subject, bytes)];
    if (bytes && !cause_is_garbage(subject) && subject->bytes >= subject->table->tolerance)
        subject->rise = rises_find(subject, bytes);
    if (bytes && subject->rise.kind != TREND_FLAT) {
        judge_rise(subject, bytes);
    } else if (!cause_is_garbage(subject)) {
        subject->bounded_by = excuses_declared(subject).words;
        subject->undecided = bytes && !subject->bounded_by && may_be_starting(subject, bytes);
        subject->rise.base = bytes ? bytes[0] : 0;
    }
    // CUDA's own context is in the remainder from the start.
    if (bytes && subject->by == BY_REMAINDER)
        subject->bytes -= subject->rise.base;
    leftovers_judge(subject);
}

void verdicts_give(inventory *table) {
    ARRAY_EACH (subject, table->causes)
        judge_cause(subject);
    joins_try(table, judge_cause);
}

report_account verdicts_account(const inventory *table) {
    SCOPED slice_list all = {0};
    ARRAY_EACH (subject, table->causes)
        ARRAY_EACH (cut, subject->slices)
            *ARRAY_APPEND(all) = *cut;
    SCOPED int64_t *levels = slices_add_up(table, all, false);
    size_t fullest = rises_top(&(cause){.known = table->moments.count}, levels);
    report_account sums = {
        .pid = table->owner->header.pid,
        .memory = table->memory,
        .device = table->total && table->memory == MEMORY_DEVICE
                      ? table->total - table->owner->gauges.items - MEMORY_DEVICE
                      : ABSENT,
        .is_remainder = table->causes.items->by == BY_REMAINDER,
        .within_run = !table->at_run_ends,
        .rise = levels[fullest],
    };
    ARRAY_EACH (subject, table->causes) {
        int64_t level = 0;
        ARRAY_EACH (cut, subject->slices)
            level += cut->from <= fullest && fullest < cut->to ? cut->bytes : 0;
        bool is_open = cause_is_accused(subject) || subject->undecided;
        int64_t allowed = subject->by == BY_REMAINDER ? subject->rise.base : 0;
        int64_t excused = is_open ? smaller(level, larger(subject->covered, allowed)) : level;
        bool is_explained = !subject->undecided && subject->by != BY_NOTHING_SHARED;
        sums.excused += excused;
        *(is_explained ? &sums.accused : &sums.unexplained) += level - excused;
    }
    return sums;
}
