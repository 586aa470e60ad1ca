#include "judge/judge.h"

#include "judge/findings/over_time.h"
#include "judge/findings/peaks.h"
#include "judge/findings/sections.h"
#include "judge/replay/replay.h"
#include "options/options.h"

sweep *judge_new(judge_settings settings, arena *kept) {
    sweep *all = arena_new(kept, 1, sizeof *all);
    *all = (sweep){settings, kept, .started_us = INT64_MAX, .blind_spot_set.owner = kept};
    return all;
}

bool judge_take_record(sweep *all, const record *entry) {
    if (entry->type == record_type_blind_spot) {
        judge_add_blind_spot(all, entry->blind_spot.text, entry->blind_spot.unjudged);
        return true;
    }
    if (entry->type != record_type_process)
        return all->reading ? replay_record(all->reading, entry)
                            : roster_take(&all->members, entry, all->kept);
    if (all->settings.tolerance < 0)
        all->settings.tolerance = entry->process.tolerance;
    if (entry->process.roster) {
        all->reading = NULL;
        return roster_take(&all->members, entry, all->kept);
    }
    all->reading = replay_new_process(&entry->process, &all->settings, all->kept);
    if (entry->process.of_host)
        *ARENA_APPEND(all->kept, all->host_journals) = all->reading;
    else
        *ARENA_APPEND(all->kept, all->processes) = all->reading;
    return true;
}

bool judge_latest_is_running(const sweep *all) {
    if (all->reading)
        return sweep_ending_of(all, all->reading) == ENDING_NOT_YET;
    const roster_header *roster = roster_latest(&all->members);
    return roster && !all->settings.first_has_ended && !roster->reported &&
           sweep_is_running(all, identity_parse(roster->record.first), roster);
}

bool judge_has_warned_of(const sweep *all, uint64_t fingerprint) {
    return index_map_find(&all->members.warned, fingerprint) != NO_INDEX;
}

void judge_add_blind_spot(sweep *all, const char *text, bool unjudged) {
    sweep_add_blind_spot(all, unjudged, "%s", text);
}

DEFINE_ORDER(largest_first, report_finding,
             COMPARE(b->bytes, a->bytes) ?: COMPARE(a->fingerprint, b->fingerprint))

sweep_report *judge_report(sweep *all) {
    sweep_report *report = &all->report;
    if (all->settings.tolerance < 0)
        all->settings.tolerance = DEFAULT_TOLERANCE;
    all->used_gpu = all->members.used_gpu;
    ARRAY_EACH (entry, all->processes) {
        process *one = *entry;
        replay_finish(one);
        one->ending = sweep_ending_of(all, one);
        all->used_gpu |= one->seen[MEMORY_DEVICE] || one->seen[MEMORY_PINNED];
        all->started_us = smaller(all->started_us, one->header.time_us);
        all->report.latest_us = larger(all->report.latest_us, one->latest_us);
        report->still_running |= one->ending == ENDING_NOT_YET;
        report->cut_short |= one->ending == ENDING_CUT_SHORT;
        report->crashed |= one->ending == ENDING_FAILED;
    }
    report->tolerance_bytes = all->settings.tolerance;
    sweep_runs_list(all);
    findings_list(all);
    coverage_check(all);
    books_list(all);
    orphans_add(all);
    out_of_memory_list(all);
    peaks_list(all);
    host_add(all);
    ARRAY_SORT(all->report.findings, largest_first);

    report->sweep = arena_text(all->kept, all->settings.name);
    report->result = RESULT_UNJUDGED;
    report->memory = all->used_gpu ? MEMORY_DEVICE : MEMORY_CPU;
    report->over_time = over_time_of_total(all);
    return report;
}

present_list judge_present(sweep *all) {
    return present_list_processes(all);
}
