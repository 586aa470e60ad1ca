#include "judge/findings/holders.h"
#include "judge/findings/sections.h"
#include "judge/inventory/inventory.h"
#include "judge/replay/searches.h"

// Memory that has only changed hands, or been named for the first time, has not grown.
static int64_t growth_of(const cause *subject, const inventory *before, const int64_t *by_site) {
    int64_t growth = subject->bytes;
    ARRAY_EACH (earlier, before->causes)
        growth -= earlier->key == subject->key ? earlier->bytes : 0;
    int64_t new_bytes = 0;
    ARRAY_EACH (cut, subject->slices)
        new_bytes += smaller(cut->bytes, larger(0, by_site[cut->site]));
    return larger(0, smaller(growth, new_bytes));
}

static void list_holders(present_process *shown, sweep *all, process *one) {
    inventory *now = inventory_of_holdings(one, &one->answers[0]);
    inventory *before = inventory_of_holdings(one, &one->answers[1]);
    SCOPED int64_t *by_site = memory_new(one->sites.count, sizeof *by_site);
    ARRAY_EACH (part, one->answers[0].shares)
        by_site[part->site] += part->bytes;
    ARRAY_EACH (part, one->answers[1].shares)
        by_site[part->site] -= part->bytes;
    ARRAY_EACH (subject, now->causes) {
        if (!sweep_counts(all, cause_site(subject)->memory))
            continue;
        const holder_record *keeper = subject->keeper;
        subject->verdict = cause_is_garbage(subject) ? VERDICT_CYCLE : VERDICT_KEPT;
        subject->bounded_by = keeper && *keeper->bound ? keeper->bound : NULL;
        *ARENA_APPEND(all->kept, shown->holders) = (present_holder){
            .holder = holders_describe(all, subject, subject->bytes),
            .growth = shown->before_us ? growth_of(subject, before, by_site) : 0,
            .gathers = keeper && (keeper->collection || keeper->graph),
        };
    }
}

static present_process describe(sweep *all, process *one) {
    int64_t latest_us = larger(one->heard_us, one->latest_us);
    if (one->answers->time_us < smaller(all->settings.asked_us, latest_us)) {
        searches_add_answer(one, searches_estimate(one, latest_us));
        one->problem = "";
    }
    present_process shown = {
        .pid = one->header.pid,
        .command = one->header.command,
        .rank = one->rank >= 0 ? one->rank : ABSENT,
        .time_us = one->answers[0].time_us,
        .before_us = one->answers[1].time_us,
        .problem = one->problem,
        .memory = all->used_gpu ? MEMORY_DEVICE : MEMORY_CPU,
    };
    ARRAY_EACH (site, one->sites)
        shown.bytes += site->memory == shown.memory ? site->now.bytes : 0;
    list_holders(&shown, all, one);
    return shown;
}

present_list present_list_processes(sweep *all) {
    present_list list = {0};
    ARRAY_EACH (one, all->processes)
        *ARENA_APPEND(all->kept, list) = describe(all, *one);
    return list;
}
