#include "judge/inventory/inventory.h"

#include "judge/replay/searches.h"
#include "judge/thresholds.h"

// A run's memory counts as the next one begins.
static void add_run_ends(inventory *table) {
    process *one = table->owner;
    ARRAY_EACH (number, one->ended) {
        bool has_next = *number < process_run_count(one);
        *ARENA_APPEND(table->kept, table->moments) = (moment){
            .time_us = has_next ? process_run(one, *number + 1)->started_us : one->latest_us,
            .clocks = {[ON_RUNS] = number - one->ended.items + 1},
            .runs_begun = *number};
    }
    ARRAY_EACH (failure, one->failures)
        if (!table->until_full && failure->run != RUN_SETUP && failure->run != RUN_UNKNOWN)
            table->until_full = process_run(one, failure->run)->ended_before + 1;
}

inventory *inventory_new(process *one, memory_kind memory, gauge *total, bool at_run_ends) {
    inventory *table = arena_new(one->kept, 1, sizeof *table);
    *table = (inventory){.owner = one,
                         .kept = one->kept,
                         .by_key.owner = one->kept,
                         .memory = memory,
                         .total = total,
                         .at_run_ends = at_run_ends,
                         .tolerance = larger(one->settings->tolerance, 1)};
    if (at_run_ends)
        add_run_ends(table);
    return table;
}

static void choose_main_sites(inventory *table) {
    SCOPED int64_t *weights = memory_new(table->owner->sites.count, sizeof *weights);
    ARRAY_EACH (subject, table->causes) {
        ARRAY_EACH (cut, subject->slices) {
            int64_t *weight = &weights[cut->site];
            *weight = table->at_run_ends ? *weight + cut->bytes : larger(*weight, cut->bytes);
            subject->main_site =
                *weight > weights[subject->main_site] ? cut->site : subject->main_site;
        }
        ARRAY_EACH (cut, subject->slices)
            weights[cut->site] = 0;
    }
}

// What is gone at the end may have gone with main()'s variables, and a process that was cut short
// has no end. So a cause that never let go of more than a trifle is taken as it was when the last
// run ended.
static void extend_to_last_run(inventory *table) {
    process *one = table->owner;
    uint32_t runs = (uint32_t)one->ended.count;
    size_t known = table->causes.count;
    SCOPED bool *is_extended = memory_new(known, sizeof *is_extended);
    for (size_t i = 0; i < known; i++) {
        cause *subject = &table->causes.items[i];
        bool reaches_end = false;
        int64_t bytes[2] = {0}; // By whether they were freed before the last run ended.
        ARRAY_EACH (cut, subject->slices) {
            bytes[cut->runs_ended < runs] += cut->bytes;
            reaches_end |= cut->to == runs;
        }
        subject->turns_over = bytes[true] > bytes[false] / TRIFLE_DIVISOR;
        is_extended[i] = !subject->turns_over && !reaches_end && !cause_is_garbage(subject) &&
                         !run_is_test(process_run(one, one->ended.items[runs - 1]));
        ARRAY_EACH (cut, subject->slices)
            cut->to = is_extended[i] ? runs : cut->to;
    }
    ARRAY_EACH (cut, one->uncounted) {
        cause *subject = causes_claim(table, cut->site, cut->holder, false);
        size_t index = (size_t)(subject - table->causes.items);
        if (index < known && is_extended[index])
            *ARENA_APPEND(table->kept, subject->slices) = *cut;
    }
    table->causes.count = known;
}

DEFINE_ORDER(by_run_then_longest, slice, COMPARE(a->run, b->run) ?: COMPARE(b->to, a->to))

inventory *inventory_at_run_ends(process *one, memory_kind memory) {
    inventory *table = inventory_new(one, memory, NULL, true);
    ARRAY_EACH (cut, one->slices) {
        // Garbage does not count at the end, also where no last search was there to say so.
        if (cut->holder != NO_INDEX && one->holders.items[cut->holder].garbage && one->exited)
            cut->to = (uint32_t)smaller(cut->to, one->carried_runs);
        if (one->sites.items[cut->site].memory == memory && cut->to > cut->from &&
            causes_is_in_use(one, cut->site, cut->holder))
            *ARENA_APPEND(one->kept, causes_claim(table, cut->site, cut->holder, false)->slices) =
                *cut;
    }
    extend_to_last_run(table);
    choose_main_sites(table);
    // What was gone at the program's end says nothing of the last run. If that is a loop's last
    // turn, it lasts until then, so the run before may have been counted no sooner.
    bool is_inferred = process_run(one, process_run_count(one))->label->inferred;
    ARRAY_EACH (subject, table->causes) {
        ARRAY_SORT(subject->slices, by_run_then_longest);
        int64_t known =
            process_runs_tests(one) ? one->counted : one->carried_runs - (int64_t)is_inferred;
        ARRAY_EACH (cut, subject->slices) {
            cut->count = cut == subject->slices.items || cut[-1].run != cut->run;
            known = larger(known, cut->to);
        }
        subject->known = (size_t)known;
    }
    return table;
}

static void add_site(inventory *table, size_t site, bool apart) {
    const alloc_site *place = &table->owner->sites.items[site];
    share unseen = {.site = site, .holder = NO_INDEX};
    share_list found =
        place->searched.shares.count ? place->searched.shares : (share_list){&unseen, 1};
    SCOPED int64_t *parts = memory_new(found.count, sizeof *parts);
    SCOPED size_t *causes = memory_new(found.count, sizeof *causes);
    for (size_t i = 0; i < found.count; i++) {
        causes[i] = NO_INDEX;
        if (!causes_is_in_use(table->owner, site, found.items[i].holder))
            continue;
        cause *subject = causes_claim(table, site, found.items[i].holder, apart);
        causes[i] = (size_t)(subject - table->causes.items);
        subject->searched_bytes += found.items[i].has_gone ? 0 : found.items[i].bytes;
        subject->searched_us = larger(subject->searched_us, place->searched.time_us);
    }
    size_t end = table->moments.count - 1;
    int64_t lasting = 0;
    for (size_t at = 0; at <= place->levels.count; at++) {
        bool is_last = at == place->levels.count;
        site_level level = is_last ? place->now : place->levels.items[at];
        slice cut = {.site = (uint32_t)site,
                     .from = (uint32_t)(is_last ? end : level.checkpoint),
                     .to = (uint32_t)(at + 1 < place->levels.count
                                          ? place->levels.items[at + 1].checkpoint
                                          : end + is_last)};
        lasting = at < place->searched_level ? lasting : level.bytes;
        lasting = searches_share(table->owner, found, level.bytes, lasting, parts);
        for (size_t i = 0; i < found.count; i++) {
            if (causes[i] == NO_INDEX || parts[i] <= 0)
                continue;
            cut.holder = found.items[i].holder;
            cut.bytes = parts[i];
            // The blocks that pile up there are the collection's, not a passing variable's.
            int64_t count = found.items[i].has_gone ? 0 : level.count;
            cut.count = larger(1, count * (parts[i] >> 8) / larger(level.bytes >> 8, 1));
            *ARENA_APPEND(table->kept, table->causes.items[causes[i]].slices) = cut;
        }
    }
}

static bool falls_repeatedly(const cause *subject) {
    SCOPED int64_t *bytes = cause_bytes(subject);
    int falls = 0;
    for (size_t i = 1; i < subject->known; i++)
        falls += bytes[i] < bytes[i - 1];
    return falls > FEWEST_REPEATS;
}

inventory *inventory_at_checkpoints(process *one, gauge *total, bool apart) {
    memory_kind memory = (memory_kind)smaller(total - one->gauges.items, MEMORY_DEVICE);
    inventory *table = inventory_new(one, memory, total, false);
    ARRAY_EACH (point, total->checkpoints)
        *ARENA_APPEND(table->kept, table->moments) = *point;
    *ARENA_APPEND(table->kept, table->moments) = gauge_latest(total);
    ARRAY_EACH (failure, one->failures)
        if (!table->until_full && total == process_gauge(one, MEMORY_DEVICE, failure->entry.device))
            ARRAY_EACH (point, total->checkpoints)
                table->until_full += point->time_us <= failure->entry.time_us;
    for (size_t site = 0; site < one->sites.count; site++)
        if (site_gauge(one, site) == total && !role_is(one->sites.items[site].role, CUDA_OBJECT) &&
            (one->sites.items[site].levels.count || one->sites.items[site].now.bytes))
            add_site(table, site, apart);
    choose_main_sites(table);
    ARRAY_EACH (subject, table->causes) {
        subject->known = total->checkpoints.count;
        subject->turns_over = falls_repeatedly(subject);
    }
    return table;
}

DEFINE_ORDER(most_bytes_first, cause, COMPARE(b->bytes, a->bytes) ?: COMPARE(a->key, b->key))

inventory *inventory_of_holdings(process *one, const holdings *held) {
    inventory *table = inventory_new(one, MEMORY_KINDS, NULL, false);
    ARENA_APPEND(table->kept, table->moments)->time_us = held->time_us;
    ARRAY_EACH (part, held->shares) {
        if (!causes_is_in_use(one, part->site, part->holder))
            continue;
        cause *subject = causes_claim(table, part->site, part->holder, false);
        *ARENA_APPEND(table->kept, subject->slices) = (slice){
            .site = (uint32_t)part->site, .to = 1, .holder = part->holder, .bytes = part->bytes};
        subject->bytes += part->bytes;
    }
    choose_main_sites(table);
    ARRAY_SORT(table->causes, most_bytes_first);
    return table;
}
