#include "judge/verdicts/leftovers.h"

#include "judge/thresholds.h"
#include "judge/verdicts/rises.h"

// By the most that waited, wherever the job stopped between two collections. A little garbage comes
// and goes in any program.
static void judge_garbage_within_run(cause *subject) {
    SCOPED int64_t *bytes = cause_bytes(subject);
    SCOPED int64_t *counts = cause_counts(subject);
    size_t top = rises_top(subject, bytes);
    subject->bytes = larger(bytes[top], bytes[subject->known]);
    int64_t notable =
        smaller(cause_moment(subject, top)->peak / NOTABLE_SHARE_DIVISOR, CREEP_BYTES);
    if (subject->repeats && counts[top] > FEWEST_REPEATS &&
        bytes[top] >= larger(notable, subject->table->tolerance)) {
        subject->verdict = VERDICT_CYCLE;
        subject->rise =
            (rise){.rises = (int)smaller(counts[top], INT32_MAX), .last = top, .end = top};
    }
}

static void judge_garbage_of_runs(cause *subject) {
    SCOPED index_map runs = {0};
    ARRAY_EACH (cut, subject->slices)
        if (cut->carried_as_garbage)
            index_map_claim(&runs, cut->run, 0);
    subject->rise.rises = (int)runs.count;
    subject->verdict = runs.count >= FEWEST_REPEATS ? VERDICT_CYCLE : VERDICT_LATE;
}

static void judge_memory_of_runs(cause *subject) {
    process *one = subject->owner;
    int64_t lasting = 0; // After more than one run.
    int64_t carried = 0; // Into a run, and not only to the program's end.
    int64_t failed = 0;  // Left by a failed run, and still there when the last run ended.
    int64_t tested = 0;  // Left by a test, and still there when the program ended.
    ARRAY_EACH (cut, subject->slices) {
        const run_history *past = process_run(one, cut->run);
        lasting += cut->to - cut->from > 1 ? cut->bytes : 0;
        carried += cut->from < one->carried_runs ? cut->bytes : 0;
        if (past->failed && cut->from < one->counted && cut->runs_ended >= process_run_count(one))
            failed += cut->bytes;
        if (run_is_test(past) && one->exited && cut->runs_ended == STILL_LIVE)
            tested += cut->bytes;
    }
    // Tests differ from each other, and what they are meant to share is in a fixture, which is
    // set-up, or in a function's cache.
    const holder_record *keeper = subject->by == BY_HOLDER ? subject->keeper : NULL;
    if (keeper &&
        ((keeper->exception && !keeper->last_traceback && exceeds_tolerance(one, failed)) ||
         (!keeper->cached && exceeds_tolerance(one, tested)))) {
        subject->verdict = VERDICT_LEAK;
        subject->undecided = false;
        subject->covered = 0;
    } else if (subject->verdict != VERDICT_LEAK && !subject->workspace &&
               exceeds_tolerance(one, carried) && !exceeds_tolerance(one, lasting)) {
        subject->verdict = VERDICT_LATE;
    }
}

static bool was_carried_into_failure(const cause *subject) {
    process *one = subject->owner;
    ARRAY_EACH (cut, subject->slices) {
        // The first failure of a run that began after the slice's own had ended.
        size_t low = 0;
        for (size_t high = one->failures.count; low < high;) {
            size_t middle = (low + high) / 2;
            if (process_run(one, one->failures.items[middle].run)->ended_before > cut->from)
                high = middle;
            else
                low = middle + 1;
        }
        const run_history *failed =
            low < one->failures.count ? process_run(one, one->failures.items[low].run) : NULL;
        if (failed && failed->has_carried && failed->ended_before <= cut->to)
            return true;
    }
    return false;
}

void leftovers_judge(cause *subject) {
    process *one = subject->owner;
    if (subject->table->at_run_ends) {
        (cause_is_garbage(subject) ? judge_garbage_of_runs : judge_memory_of_runs)(subject);
        subject->out_of_memory = was_carried_into_failure(subject);
        return;
    }
    if (cause_is_garbage(subject))
        judge_garbage_within_run(subject);
    ARRAY_EACH (failure, one->failures)
        subject->out_of_memory |=
            cause_is_accused(subject) &&
            failure->entry.time_us >= cause_moment(subject, subject->rise.first)->time_us &&
            subject->table->total == process_gauge(one, MEMORY_DEVICE, failure->entry.device);
}

void leftovers_accuse_unfreed(inventory *table) {
    ARRAY_EACH (subject, table->causes) {
        int64_t unfreed = 0;
        ARRAY_EACH (cut, subject->slices)
            unfreed += cut->to == table->moments.count ? cut->bytes : 0;
        if (subject->workspace || unfreed <= 0)
            continue;
        subject->verdict = VERDICT_LEAK;
        subject->undecided = false;
        subject->covered = 0;
        subject->bytes = unfreed;
    }
}
