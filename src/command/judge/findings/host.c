#include "judge/inventory/host.h"
#include "base/hash.h"
#include "base/size.h"
#include "judge/findings/holders.h"
#include "judge/findings/over_time.h"
#include "judge/findings/rates.h"
#include "judge/findings/sections.h"
#include "judge/inventory/host_parts.h"
#include "judge/verdicts/verdicts.h"

static const process *main_journal(const sweep *all, const process *history) {
    const process *found = NULL;
    ARRAY_EACH (one, all->processes)
        found = identity_equal(process_identity(*one), process_identity(history)) ? *one : found;
    return found;
}

static bool has_lost_cpu_tensors(const sweep *all) {
    ARRAY_EACH (finding, all->report.findings)
        if (finding->memory == MEMORY_CPU && finding->verdict >= VERDICT_CYCLE)
            return true;
    return false;
}

// The account is of the whole total, so what no cause has is excused: first writes, and new code.
static void add_account(sweep *all, const inventory *table) {
    report_account sums = verdicts_account(table);
    int64_t least = INT64_MAX;
    ARRAY_EACH (told, table->owner->host.samples) {
        least = smaller(least, told->bytes);
        sums.rise = larger(sums.rise, told->bytes - least);
    }
    sums.excused = sums.rise - sums.accused - sums.unexplained;
    *ARENA_APPEND(all->kept, all->report.accounts) = sums;
}

static void judge_history(sweep *all, const process *history, cause_list *found) {
    inventory *table = host_inventory(history, main_journal(all, history));
    table->is_beside_lost_tensors = has_lost_cpu_tensors(all);
    all->report.latest_us = larger(all->report.latest_us, table->owner->latest_us);
    verdicts_give(table);
    bool has_risen = false;
    ARRAY_EACH (subject, table->causes) {
        has_risen |= subject->rise.kind != TREND_FLAT;
        if (cause_is_accused(subject) || subject->undecided)
            *ARRAY_APPEND(*found) = *subject;
    }
    if (has_risen)
        add_account(all, table);
}

static void state_unsplit(sweep *all, const cause *subject) {
    all->report.host_is_unsplit = true;
    sweep_add_blind_spot(all, false,
                         "Host memory rose by %s in process %lld, and no search could say what "
                         "holds it. Let the job run for longer, or use a host profiler such as "
                         "memray or heaptrack.",
                         size_format(subject->bytes).text, (long long)subject->owner->header.pid);
}

static void add_runs(report_finding *finding, sweep *all, const cause *subject) {
    SCOPED int64_t *bytes = cause_bytes(subject);
    size_t first = cause_moment(subject, subject->rise.first)->runs_begun;
    size_t last = cause_moment(subject, subject->rise.last)->runs_begun;
    int64_t first_left = 0;
    for (size_t i = 0; i < subject->known; i++) {
        size_t number = cause_moment(subject, i)->runs_begun;
        bool ends_run =
            i + 1 == subject->known || cause_moment(subject, i + 1)->runs_begun > number;
        if (!ends_run || number == RUN_SETUP || number < first || number > last)
            continue;
        size_t index = process_run(subject->owner, number)->sweep_index;
        *ARENA_APPEND(all->kept, finding->runs) = all->runs.items[index].id;
        *ARENA_APPEND(all->kept, finding->timeline) = (report_point){(int64_t)index, bytes[i]};
        if (finding->runs.count == 1)
            first = number, first_left = bytes[i];
        else
            finding->bytes_per_run = larger(0, bytes[i] - first_left) / (int64_t)(number - first);
    }
}

static bool is_alive_at(const cause *subject, int64_t time_us) {
    return cause_moment(subject, 0)->time_us <= time_us && time_us <= subject->owner->latest_us;
}

static bool is_worker(const process *one) {
    return host_last_split(one)->search.worker && one->rank < 0 && process_run_count(one) == 0;
}

// Workers come and go, so its size is that of the largest and of those that lived beside it.
static report_finding describe(sweep *all, const cause *causes, size_t count) {
    int64_t middle_us = cause_moment(causes, causes->rise.middle)->time_us;
    int64_t bytes = 0;
    int64_t beside = 0;
    for (const cause *other = causes; other < causes + count; other++) {
        bytes += is_alive_at(other, middle_us) ? other->bytes : 0;
        beside += is_alive_at(other, middle_us);
    }
    report_finding finding = holders_describe(all, causes, bytes);
    finding.memory = MEMORY_HOST;
    finding.fingerprint = hash_text(finding.fingerprint, memory_name(MEMORY_HOST));
    finding.aliases.count = finding.contains.count = 0;
    finding.workers = is_worker(causes->owner) ? beside : 0;
    finding.longest_collection = host_last_split(causes->owner)->search.longest;
    finding.over_time = over_time_of_causes(all, causes, count);
    holders_add_ranks(&finding, all, causes, count);
    rates_add(&finding, all, causes);
    finding.bytes_per_second *= finding.bytes_per_second > 0 ? beside : 1;
    finding.within_run = !cause_spans_runs(causes);
    if (!finding.within_run)
        add_runs(&finding, all, causes);
    return finding;
}

static bool is_still_growing(const cause *subject) {
    return subject->owner->ending == ENDING_NOT_YET && !subject->rise.loop_ended;
}

// All that still grows takes from one room, which the latest sample that rose has.
static void forecast(sweep *all, report_finding *finding, const cause *subject, int64_t rate) {
    const host_record *latest = NULL;
    ARRAY_EACH (told, subject->owner->host.samples)
        latest = told->room >= 0 ? told : latest;
    if (!latest || finding->verdict != VERDICT_LEAK)
        return;
    if (finding->bytes_per_run > 0)
        finding->exhausts_at_run =
            (int64_t)all->runs.count + latest->room / finding->bytes_per_run + 1;
    if (rate > 0 && is_still_growing(subject))
        finding->exhausts_in_seconds = latest->room / rate;
    finding->limit_bytes = latest->limit;
}

DEFINE_ORDER(by_key_then_size, cause, COMPARE(a->key, b->key) ?: COMPARE(b->bytes, a->bytes))

static void add_findings(sweep *all, cause_list causes) {
    size_t earlier = all->report.findings.count;
    SCOPED index_list speakers = {0};
    int64_t rate = 0;
    for (size_t first = 0, end = 0; first < causes.count; first = end) {
        const cause *subject = &causes.items[first];
        while (end < causes.count && causes.items[end].key == subject->key)
            end++;
        if (subject->undecided) {
            state_unsplit(all, subject);
            continue;
        }
        report_finding finding = describe(all, subject, end - first);
        rate += is_still_growing(subject) ? larger(finding.bytes_per_second, 0) : 0;
        *ARENA_APPEND(all->kept, all->report.findings) = finding;
        *ARRAY_APPEND(speakers) = first;
    }
    for (size_t i = 0; i < speakers.count; i++)
        forecast(all, &all->report.findings.items[earlier + i], &causes.items[speakers.items[i]],
                 rate);
}

void host_add(sweep *all) {
    SCOPED cause_list causes = {0};
    ARRAY_EACH (history, all->host_journals) {
        bool is_running = all->settings.is_running(process_identity(*history));
        (*history)->ending = is_running ? ENDING_NOT_YET : ENDING_EXITED;
        if ((*history)->host.samples.count)
            judge_history(all, *history, &causes);
    }
    ARRAY_EACH (one, all->processes) // These have only what earlier_add_host_sample made.
        if ((*one)->host.samples.count)
            judge_history(all, *one, &causes);
    ARRAY_SORT(causes, by_key_then_size);
    add_findings(all, causes);
}
