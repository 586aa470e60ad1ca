#include "judge/inventory/remainder.h"

#include "base/hash.h"
#include "judge/inventory/inventory.h"
#include "judge/thresholds.h"

static const workspace_kind unseen = {"outside gpuleak's hooks", HOLDER_UNSEEN};

static bool has_own_figure(const gauge *device) {
    ARRAY_EACH (entry, device->books)
        if (entry->told.driver >= 0)
            return true;
    return false;
}

// A pool's cache can be used again, unless the program keeps making new pools.
int64_t *remainder_series(const gauge *device) {
    int64_t most_pools = 0;
    size_t rises = 0;
    ARRAY_EACH (entry, device->books) {
        rises += entry->pools > most_pools;
        most_pools = larger(most_pools, entry->pools);
    }
    bool is_own = has_own_figure(device);
    int64_t *levels = memory_new(device->books.count, sizeof *levels);
    for (size_t i = 0; i < device->books.count; i++) {
        const books_entry *entry = &device->books.items[i];
        int64_t figure = is_own ? entry->told.driver : entry->told.device_used;
        int64_t in_pools = rises > FEWEST_REPEATS ? entry->told.in_pools : 0;
        levels[i] = figure > 0 ? larger(0, figure - entry->told.accounted - entry->in_stream_pool) +
                                     in_pools
                    : i ? levels[i - 1]
                        : 0;
    }
    return levels;
}

// Takes out of `levels` what came as the program reached new code, and returns that.
static int64_t *take_code(const gauge *device, int64_t *levels) {
    const books_entry *entries = device->books.items;
    int64_t *code = memory_new(device->books.count, sizeof *code);
    for (size_t i = 1; i < device->books.count; i++) {
        bool is_new = levels[i - 1] && entries[i].told.sites != entries[i - 1].told.sites;
        int64_t added = is_new ? larger(levels[i] - levels[i - 1] - code[i - 1], 0) : 0;
        int64_t room = levels[i] - (levels[0] ? smaller(levels[0], levels[i]) : 0);
        code[i] = smaller(smaller(code[i - 1] + added, MOST_CODE_BYTES), room);
        levels[i] -= code[i];
    }
    return code;
}

// Each run is charged with what stayed of its growth.
static void add_run_slices(cause *subject, const int64_t *levels) {
    const process *one = subject->owner;
    int64_t stayed = INT64_MAX;
    for (size_t place = subject->known; place-- > 0;) {
        stayed = smaller(stayed, levels[cause_moment(subject, place)->entry]);
        int64_t before = place ? levels[cause_moment(subject, place - 1)->entry] : 0;
        if (before < stayed)
            *ARENA_APPEND(one->kept, subject->slices) =
                (slice){.site = (uint32_t)subject->main_site,
                        .from = (uint32_t)place,
                        .to = (uint32_t)one->ended.count,
                        .holder = NO_INDEX,
                        .bytes = stayed - before,
                        .count = 1,
                        .run = (uint32_t)one->ended.items[place],
                        .runs_ended = STILL_LIVE};
    }
}

static void add_cause(inventory *table, const int64_t *levels, bool repeats) {
    size_t site = table->total->unseen_site;
    uint64_t key = hash_word(HASH_SEED + repeats, (uint64_t)table->owner->sites.items[site].device);
    cause *subject = ARENA_APPEND(table->kept, table->causes);
    *subject = (cause){.table = table,
                       .owner = table->owner,
                       .key = hash_text(key, unseen.name),
                       .by = BY_REMAINDER,
                       .workspace = &unseen,
                       .main_site = site,
                       .known = table->moments.count,
                       .repeats = repeats};
    if (table->at_run_ends)
        add_run_slices(subject, levels);
    for (uint32_t i = 0; !table->at_run_ends && i < subject->known; i++)
        *ARENA_APPEND(table->kept, subject->slices) = (slice){
            .site = (uint32_t)site, .from = i, .to = i + 1, .holder = NO_INDEX, .bytes = levels[i]};
}

// Books are taken after ever fewer of the runs, and the others have the latest that were.
static void add_moments(inventory *table) {
    ARRAY_EACH (entry, table->total->books) {
        size_t runs = (size_t)entry->at.clocks[ON_RUNS];
        if (table->at_run_ends && runs) {
            table->moments.items[runs - 1].entry = entry->at.entry;
        } else if (!table->at_run_ends) {
            *ARENA_APPEND(table->kept, table->moments) = entry->at;
            table->moments.items[table->moments.count - 1].clocks[ON_RUNS] = 0;
        }
    }
    for (size_t i = 1; i < table->moments.count; i++)
        if (!table->moments.items[i].entry)
            table->moments.items[i].entry = table->moments.items[i - 1].entry;
}

inventory *remainder_inventory(process *one, gauge *device, bool at_run_ends) {
    inventory *table = inventory_new(one, MEMORY_DEVICE, device, at_run_ends);
    table->tolerance = larger(CREEP_BYTES, table->tolerance);
    table->is_of_device = !has_own_figure(device);
    add_moments(table);
    SCOPED int64_t *levels = remainder_series(device);
    // A long sweep's runs are alike after the first, while each test has new code.
    if (!at_run_ends || process_runs_tests(one) || one->ended.count < FEWEST_JUDGED_RUNS) {
        SCOPED int64_t *code = take_code(device, levels);
        add_cause(table, code, false);
    }
    add_cause(table, levels, true);
    return table;
}
