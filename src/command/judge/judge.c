#include "judge/judge.h"

#include <stdlib.h>

#include "base/hash.h"
#include "judge/books.h"
#include "judge/coverage.h"
#include "judge/findings.h"
#include "judge/history.h"
#include "judge/host_memory.h"
#include "judge/levels.h"
#include "judge/orphans.h"
#include "judge/out_of_memory.h"
#include "judge/over_time.h"
#include "judge/replay.h"
#include "judge/sweep_runs.h"
#include "options/options.h"

const label_record NO_LABEL = {.tool = "", .id = "", .name = "", .team = ""};

sweep *judge_new(judge_settings settings, arena *kept) {
    sweep *all = memory_new(1, sizeof *all);
    all->settings = settings;
    all->kept = kept;
    all->started_us = INT64_MAX;
    return all;
}

static process *latest(const sweep *all) {
    return all->processes.count ? all->processes.items[all->processes.count - 1] : NULL;
}

bool judge_take_record(sweep *all, const record *entry) {
    if (entry->type == record_type_blind_spot) {
        judge_add_blind_spot(all, entry->blind_spot.text, entry->blind_spot.unjudged);
        return true;
    }
    bool is_header = entry->type == record_type_process;
    if (is_header) {
        all->reading_roster = entry->process.roster;
        if (all->settings.tolerance < 0)
            all->settings.tolerance = entry->process.tolerance;
    }
    if (all->reading_roster)
        return roster_take(&all->members, entry, all->kept);
    if (is_header)
        *ARRAY_APPEND(all->processes) = replay_new_process(&entry->process, all->kept);
    return is_header || (latest(all) && replay_record(latest(all), entry));
}

bool sweep_is_running(const sweep *all, identity who, const roster_header *roster) {
    who.host = identity_host(roster->record.host);
    return all->settings.is_running(who);
}

bool judge_latest_is_running(const sweep *all) {
    if (!all->reading_roster)
        return latest(all) && process_is_running(all, latest(all));
    const roster_header *roster = roster_latest(&all->members);
    return !all->settings.first_has_ended && !roster->reported &&
           sweep_is_running(all, identity_parse(roster->record.first), roster);
}

bool judge_was_warned(const sweep *all) {
    return all->members.warned;
}

void judge_add_blind_spot(sweep *all, const char *text, bool unjudged) {
    size_t known = all->blind_spot_set.count;
    if (index_map_claim(&all->blind_spot_set, hash_text(HASH_SEED + unjudged, text), known) !=
        known)
        return;
    text = *ARRAY_APPEND(all->blind_spots) = arena_text(all->kept, text);
    if (unjudged)
        *ARRAY_APPEND(all->unjudged_because) = text;
}

static int largest_first(const void *a, const void *b) {
    const report_finding *first = a;
    const report_finding *second = b;
    return first->bytes != second->bytes ? COMPARE(second->bytes, first->bytes)
                                         : COMPARE(first->fingerprint, second->fingerprint);
}

sweep_report *judge_report(sweep *all) {
    sweep_report *report = &all->report;
    if (all->settings.tolerance < 0)
        all->settings.tolerance = DEFAULT_TOLERANCE;
    all->used_gpu = all->members.used_gpu;
    ARRAY_EACH (entry, all->processes) {
        process *one = *entry;
        levels_end_search(one);
        history_finish(one);
        all->used_gpu |= one->seen[MEMORY_DEVICE] || one->seen[MEMORY_PINNED];
        all->started_us = smaller(all->started_us, one->header.time_us);
        all->latest_us = larger(all->latest_us, one->latest_us);
        *(process_is_running(all, one) ? &report->still_running : &report->cut_short) |=
            !one->exited;
    }
    sweep_runs_list(all);
    findings_list(all);
    coverage_check(all);
    books_list(all);
    host_memory_check(all);
    orphans_add(all);
    out_of_memory_list(all);
    ARRAY_SORT(all->findings, largest_first);

    report->sweep = arena_text(all->kept, all->settings.name);
    report->result = RESULT_UNJUDGED;
    report->latest_us = all->latest_us;
    report->tolerance_bytes = all->settings.tolerance;
    report->memory = all->used_gpu ? MEMORY_DEVICE : MEMORY_CPU;
    report->over_time = over_time_of_total(all);
    report->findings.items = all->findings.items;
    report->findings.count = all->findings.count;
    report->blind_spots = (text_list){all->blind_spots.items, all->blind_spots.count};
    report->unjudged_because =
        (text_list){all->unjudged_because.items, all->unjudged_because.count};
    return report;
}

void judge_free(sweep *all) {
    ARRAY_EACH (one, all->processes)
        replay_free_process(*one);
    ARRAY_EACH (merged, all->runs) {
        free(merged->parts.items);
        free(merged->leaders.items);
    }
    roster_free(&all->members);
    free(all->places);
    free(all->processes.items);
    free(all->runs.items);
    free(all->blind_spots.items);
    free(all->unjudged_because.items);
    free(all->findings.items);
    index_map_free(&all->blind_spot_set);
    free(all);
}
