#include "judge/inventory/host.h"

#include "base/hash.h"
#include "judge/inventory/host_parts.h"
#include "judge/inventory/inventory.h"
#include "judge/thresholds.h"

static const workspace_kind KINDS[HOST_PARTS] = {
    [PART_COPIED] = {"pages copied after a fork", HOLDER_COPIED_PAGES},
    [PART_MALLOC] = {"memory from malloc", HOLDER_MALLOC},
    [PART_IDLE] = {"freed memory that glibc keeps", HOLDER_GLIBC},
    [PART_MAPPED] = {"memory mapped outside malloc", HOLDER_MAPPINGS},
    [PART_UNSPLIT] = {"", HOLDER_UNSEARCHED},
};

// A cause in the making. The first are the parts, and the rest are holders.
typedef struct {
    const holder_record *keeper;
    int64_t *added; // By the step that ends at each sample.
    int64_t *most;  // What a search found it to have there, plus one. Zero elsewhere.
    double share;   // Of what grew steadily between the latest two splits.
    int64_t before; // What it had before it was first seen to grow, and is yet to be placed.
} series;

typedef struct {
    process *owner;
    const host_record *samples;
    size_t count;
    ARRAY(series) all;
    index_map by_key;
} apportioning;

static int64_t part_of(int64_t bytes, double portion) {
    return (int64_t)((double)bytes * (portion < 0 ? 0 : portion > 2 ? 2 : portion));
}

static series *add_series(apportioning *work) {
    arena *kept = work->owner->kept;
    series *fresh = ARENA_APPEND(kept, work->all);
    fresh->added = arena_new(kept, work->count, sizeof *fresh->added);
    fresh->most = arena_new(kept, work->count, sizeof *fresh->most);
    return fresh;
}

// Valid until the next call.
static series *series_of(apportioning *work, const holder_record *holder) {
    size_t index =
        index_map_claim(&work->by_key, hash_text(HASH_SEED, holder->key), work->all.count);
    return index == work->all.count ? add_series(work) : &work->all.items[index];
}

static bool is_same_code(const apportioning *work, size_t step) {
    return work->samples[step].sites == work->samples[step - 1].sites;
}

// Each one's share of a step that no two splits lie around.
static void hand_over(apportioning *work, size_t step, bool is_backwards, bool to_parts) {
    int64_t *unsplit = &work->all.items[PART_UNSPLIT].added[step];
    int64_t whole = *unsplit;
    ARRAY_EACH (each, work->all) {
        int64_t moved = each == &work->all.items[PART_UNSPLIT] ? 0 : part_of(whole, each->share);
        if (each->keeper && is_backwards) {
            moved = each->before > 0 ? smaller(moved, each->before) : 0;
            each->before -= moved;
        } else if (!to_parts) {
            continue;
        }
        each->added[step] += moved;
        *unsplit -= moved;
    }
}

// One that gained an item or two, or that was only replaced by a larger one, may have done so at
// any one moment. Unless it is most of the rise, the total does not tell when.
static bool is_steady(const holder_record *holder, host_shares found) {
    return holder->gained > FEWEST_REPEATS ||
           2 * part_of(holder->growth, found.scale) >= found.rise;
}

// Sets each one's share, and returns the bytes that they are shares of.
static int64_t share_out(apportioning *work, const host_split *to, host_shares found) {
    ARRAY_EACH (each, work->all)
        each->share = each->keeper ? 0 : (double)found.parts[each - work->all.items];
    ARRAY_EACH (holder, to->search.holders) {
        if (holder->growth <= 0)
            continue;
        series *own = series_of(work, holder);
        int64_t growth = part_of(holder->growth, found.scale);
        own->before = own->keeper ? 0 : part_of(holder->bytes - holder->growth, found.scale);
        own->keeper = holder;
        own->share = is_steady(holder, found) ? (double)growth : 0;
        own->added[to->sample] += is_steady(holder, found) ? 0 : growth;
    }
    double steady = 0;
    ARRAY_EACH (each, work->all)
        steady += each->share;
    ARRAY_EACH (each, work->all)
        each->share /= steady > 0 ? steady : 1;
    return (int64_t)steady;
}

// By what stayed, so that a step's temporaries move nothing.
static void spread_between(apportioning *work, size_t from, size_t to, int64_t steady) {
    int64_t base = work->samples[from].bytes;
    int64_t stayed = work->samples[to].bytes;
    double risen = (double)(stayed - base);
    for (size_t step = to; step > from; step--) {
        int64_t before = larger(base, smaller(stayed, work->samples[step - 1].bytes));
        int64_t whole = part_of(steady, (double)(stayed - before) / risen);
        work->all.items[PART_UNSPLIT].added[step] = 0;
        ARRAY_EACH (each, work->all)
            each->added[step] += part_of(whole, each->share);
        stayed = before;
    }
}

static void apportion(apportioning *work) {
    const process *one = work->owner;
    bool follows_another = false;
    host_shares next = host_parts_before(one, 1);
    for (size_t i = 1; i < one->host.splits.count; i++) {
        const host_split *to = &one->host.splits.items[i];
        size_t from = to[-1].sample;
        host_shares found = next;
        next = host_parts_before(one, i + 1);
        if (found.rise) {
            spread_between(work, from, to->sample, share_out(work, to, found));
            bool to_parts = !follows_another;
            for (size_t step = from; step > 0; step--)
                hand_over(work, step, true, to_parts &= is_same_code(work, step));
        }
        ARRAY_EACH (holder, to->search.holders)
            if (index_map_find(&work->by_key, hash_text(HASH_SEED, holder->key)) != NO_INDEX)
                series_of(work, holder)->most[to->sample] =
                    part_of(holder->bytes, found.scale > 1 ? found.scale : 1) + 1;
        follows_another |= found.rise > 0;
        size_t end = i + 1 == one->host.splits.count ? work->count : to[1].sample + 1;
        if (found.rise && !next.rise)
            for (size_t step = to->sample + 1; step < end && is_same_code(work, step); step++)
                hand_over(work, step, false, true);
    }
}

// A sample falls in mid-step, so each is taken as the lower of two.
static int64_t total_at(const apportioning *work, size_t step) {
    return smaller(work->samples[step].bytes, work->samples[step + (step + 1 < work->count)].bytes);
}

// A fall of the total takes what came last, so a cause is left with what it had at that level.
static int64_t left_by_fall(const apportioning *work, const int64_t *levels, size_t step) {
    for (size_t earlier = step; earlier-- > 0;)
        if (total_at(work, earlier) <= total_at(work, step))
            return levels[earlier] + total_at(work, step) - total_at(work, earlier);
    return 0;
}

static int64_t found_at_exit(const apportioning *work, const series *own) {
    const host_split *end = &work->owner->host.at_exit;
    ARRAY_EACH (holder, end->search.holders)
        if (own->keeper && strcmp(holder->key, own->keeper->key) == 0)
            return holder->bytes;
    if (own != &work->all.items[PART_MALLOC] || !end->searched)
        return 0;
    const host_split *first = work->owner->host.splits.items;
    int64_t found = host_parts_native(end) - host_parts_native(first);
    for (size_t step = 1; step <= first->sample; step++)
        found += own->added[step];
    return found;
}

// What the next search found of it, less all that came until then. For the caller to free.
static int64_t *least_levels(const apportioning *work, const series *own) {
    int64_t *least = memory_new(work->count, sizeof *least);
    size_t next = work->count - 1;
    int64_t found = found_at_exit(work, own);
    for (size_t i = work->count; i-- > 0;) {
        if (own->most[i])
            next = i, found = own->most[i] - 1;
        least[i] = found - larger(0, total_at(work, next) - total_at(work, i));
    }
    return least;
}

// What came as the program reached new code may be the modules, kernels and caches of that code.
// Only a holder is known well enough to be charged with it.
static void add_cause(inventory *table, const apportioning *work, const series *own) {
    cause *subject = ARENA_APPEND(table->kept, table->causes);
    const workspace_kind *kind = own->keeper ? NULL : &KINDS[own - work->all.items];
    *subject = (cause){.table = table,
                       .owner = table->owner,
                       .key = hash_text(HASH_SEED + !kind, kind ? kind->name : own->keeper->key),
                       .by = kind ? BY_WORKSPACE : BY_HOLDER,
                       .keeper = own->keeper,
                       .workspace = kind,
                       .known = work->count,
                       .repeats = true};
    SCOPED int64_t *levels = memory_new(work->count, sizeof *levels);
    SCOPED int64_t *least = least_levels(work, own);
    int64_t charged = 0; // Without the falls that no split saw.
    int64_t highest = 0;
    for (uint32_t i = 1; i < work->count; i++) {
        bool is_of_code = !is_same_code(work, i) || work->samples[i].with_kernels;
        int64_t added = kind && is_of_code ? 0 : own->added[i];
        charged = own->most[i] ? smaller(charged + added, own->most[i] - 1) : charged + added;
        int64_t level = levels[i - 1] + added;
        if (level > 0 && total_at(work, i) < total_at(work, i - 1))
            level = smaller(level, left_by_fall(work, levels, i));
        highest = larger(highest, charged);
        levels[i] = level =
            larger(smaller(charged, larger(level, 0)), smaller(kind ? highest : charged, least[i]));
        if (level > 0)
            *ARENA_APPEND(table->kept, subject->slices) =
                (slice){.from = i,
                        .to = i + 1,
                        .holder = NO_INDEX,
                        .bytes = level,
                        .count = own->keeper && own->keeper->collection ? level >> 10 : 0};
    }
}

static void add_moments(process *one) {
    gauge *total = one->gauges.items;
    size_t runs = 0;
    ARRAY_EACH (told, one->host.samples) {
        while (runs < process_run_count(one) &&
               process_run(one, runs + 1)->started_us <= told->time_us)
            runs++;
        moment last = gauge_latest(total);
        moment next = {.time_us = larger(told->time_us, last.time_us),
                       .clocks = {[ON_RUNS] = (int64_t)runs,
                                  [ON_BACKWARD] = larger(told->steps, 0),
                                  [ON_FORWARD] = larger(told->passes, 0),
                                  [ON_WORK] = larger(told->work, last.clocks[ON_WORK]),
                                  [ON_STEPS] = told->updates},
                       .runs_begun = runs,
                       .floor = told->resident + told->copied,
                       .peak = told->resident};
        for (size_t i = 0; i < BUSY_SITES && i < told->busy.count; i++)
            next.busy[i] = told->busy.items[i];
        *ARENA_APPEND(one->kept, total->checkpoints) = next;
        one->header.host_memory =
            told->room >= 0 ? told->resident + told->room : one->header.host_memory;
    }
    one->latest_us = larger(gauge_latest(total).time_us, 1);
}

static process *make_owner(const process *history, const process *main) {
    const process *model = main ? main : history;
    process *one = arena_new(history->kept, 1, sizeof *one);
    *one = (process){history->header,     history->settings,       history->kept,
                     .rank = model->rank, .exited = model->exited, .ending = model->ending,
                     .runs = model->runs, .host = history->host};
    ARENA_APPEND(one->kept, one->sites)->repeats = true;
    (void)ARENA_APPEND(one->kept, one->gauges);
    add_moments(one);
    return one;
}

inventory *host_inventory(const process *history, const process *main) {
    process *one = make_owner(history, main);
    inventory *table = inventory_new(one, MEMORY_HOST, one->gauges.items, false);
    table->tolerance = larger(HOST_TOLERANCE, table->tolerance);
    table->moments = table->total->checkpoints;

    apportioning work = {one, one->host.samples.items, one->host.samples.count,
                         .by_key.owner = one->kept};
    for (host_part part = 0; part < HOST_PARTS; part++)
        add_series(&work);
    for (size_t step = 1; step < work.count; step++)
        work.all.items[PART_UNSPLIT].added[step] =
            total_at(&work, step) - total_at(&work, step - 1);
    apportion(&work);
    ARRAY_EACH (own, work.all)
        if (own != &work.all.items[PART_TOUCHED])
            add_cause(table, &work, own);
    return table;
}
