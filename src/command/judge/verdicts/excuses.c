#include "judge/verdicts/excuses.h"

#include <stdlib.h>

#include "judge/inventory/host_parts.h"
#include "judge/peak/contents.h"
#include "judge/thresholds.h"
#include "judge/verdicts/rises.h"

static const cover NONE = {0, NULL};

// A cause that rose, with what is known of how.
typedef struct {
    const cause *subject;
    const int64_t *bytes;
    holder_record keeper; // Zeroed if there is none.
    bool is_within_run;
    bool trains;     // An optimizer stepped beside it.
    bool uses_model; // Or a model made passes.
    size_t fall;     // The first moment after the rise with under half of it left. Else NO_INDEX.
} rising;

static int64_t scaled(int64_t bytes, double factor) {
    double level = (double)bytes * factor;
    return level >= 0 && level < 0x1p62 ? (int64_t)level : COVERS_ALL;
}

// In both halves of the rise, or well inside a collection's: either end may reach into another
// loop.
static bool moved_beside(const cause *subject, progress_clock clock) {
    rise span = subject->rise;
    int64_t middle = cause_reading(subject, span.middle, clock);
    if (subject->keeper && subject->keeper->collection && span.first + 1 < span.last &&
        cause_reading(subject, span.last - 1, clock) >
            cause_reading(subject, span.first + 1, clock))
        return true;
    return middle > cause_reading(subject, span.first, clock) &&
           (span.middle == span.last || cause_reading(subject, span.last, clock) > middle);
}

// Whether more than a little work of some kind came after the rise.
static bool went_on(const cause *subject) {
    for (progress_clock clock = ON_BACKWARD; clock <= ON_WORK; clock++) {
        int64_t last = cause_reading(subject, subject->rise.last, clock);
        int64_t after = cause_reading(subject, subject->known - 1, clock) - last;
        if (after >
            (last - cause_reading(subject, subject->rise.first, clock)) / MINOR_SHARE_DIVISOR)
            return subject->rise.loop_ended;
    }
    return false;
}

// Whether nearly all that the program allocated meanwhile is still there.
static bool only_allocates(const cause *subject) {
    SCOPED int64_t *counts = cause_counts(subject);
    int64_t added = counts[subject->rise.last] - counts[subject->rise.first];
    return cause_reading(subject, subject->rise.last, ON_WORK) -
               cause_reading(subject, subject->rise.first, ON_WORK) <=
           added + added / MINOR_SHARE_DIVISOR;
}

// By what factor the requests of the rest of the work have grown since this moment. Where there is
// a model, only its passes are the work: what is computed from a gathered tensor grows with it.
static double work_growth(const cause *subject, size_t since) {
    const process *one = subject->owner;
    const gauge *total = site_gauge(one, subject->main_site);
    bool any_counts =
        !gauge_latest(total).clocks[ON_FORWARD] || cause_site(subject)->origin == ORIGIN_FORWARD;
    double most = 1;
    for (size_t index = 0; index < one->sites.count; index++) {
        const alloc_site *site = &one->sites.items[index];
        if (site->sizes.count < 2 || index == subject->main_site ||
            role_is(site->role, POOL_BACKING) || site->part == BOOKS_HELD ||
            site_gauge(one, index) != total || (site->origin != ORIGIN_FORWARD && !any_counts))
            continue;
        const trend_point *then = site->sizes.items;
        const trend_point *now = then + site->sizes.count - 1;
        while (then < now && then[1].at < cause_moment(subject, since)->time_us)
            then++;
        double factor = (double)now->bytes / (double)larger(then->bytes, 1);
        most = factor > most ? factor : most;
    }
    return most;
}

// The limit on cuFFT's plans is on their number, and large ones would fill any GPU first.
static cover limit_of_plans(const cause *subject) {
    const gauge *total = site_gauge(subject->owner, subject->main_site);
    int64_t each = larger(subject->bytes / larger(total->caches.plans, 1), 1);
    bool is_modest = total->caches.plans > 0 &&
                     total->caches.most_plans <= total->total / NOTABLE_SHARE_DIVISOR / each;
    return is_modest ? (cover){COVERS_ALL, "the size of PyTorch's cache of cuFFT plans"} : NONE;
}

cover excuses_declared(const cause *subject) {
    if (cause_is(subject, HOLDER_PLAN_CACHE))
        return limit_of_plans(subject);
    const holder_record *keeper = subject->by == BY_HOLDER ? subject->keeper : NULL;
    if (!keeper || !*keeper->bound)
        return NONE;
    const gauge *total = site_gauge(subject->owner, subject->main_site);
    int64_t capacity = gauge_capacity(subject->owner, total);
    int64_t still_to_come = keeper->bound_bytes - subject->bytes;
    if (still_to_come > 0 && capacity && gauge_latest(total).peak + still_to_come > capacity)
        return NONE;
    // Items are as large as the work that made them, which may have grown since the search.
    double factor = LIMIT_PERCENT / 100.0 * (keeper->items ? work_growth(subject, 0) : 1);
    bool has_size = keeper->bound_bytes > 0 || keeper->graph;
    return (cover){has_size ? scaled(keeper->bound_bytes, factor) : COVERS_ALL, keeper->bound};
}

static cover declared_limit(const rising *facts) {
    return excuses_declared(facts->subject);
}

static bool is_read(const rising *facts, const char *how) {
    return facts->keeper.reads && strcmp(facts->keeper.reads, how) == 0;
}

typedef struct {
    int falls;
    size_t highest; // The top of the highest climb before the last one.
    size_t last;    // And of that.
} climbs;

// Those of some size.
static climbs find_climbs(const int64_t *bytes, size_t count, int64_t size) {
    climbs found = {0};
    for (size_t i = 1, low = 0, top = 0; i <= count; i++) {
        if (i < count && (bytes[top] - bytes[i]) * 2 <= bytes[top] - bytes[low]) {
            top = bytes[i] > bytes[top] ? i : top;
            continue;
        }
        if (bytes[top] - bytes[low] >= size / NOTABLE_SHARE_DIVISOR) {
            found.falls += i < count;
            found.highest = bytes[found.last] > bytes[found.highest] ? found.last : found.highest;
            found.last = top;
        }
        low = top = i;
    }
    return found;
}

// How often it came close to the ceiling and fell well below it, as a cache that evicts a part
// does.
static int falls_from(int64_t ceiling, const int64_t *bytes, size_t count) {
    int64_t margin = ceiling / NOTABLE_SHARE_DIVISOR;
    int falls = 0;
    bool is_close = false;
    for (size_t i = 0; i < count; i++) {
        bool is_below = bytes[i] < ceiling - 2 * margin;
        falls += is_close && is_below;
        is_close = is_close ? !is_below : bytes[i] >= ceiling - margin;
    }
    return falls;
}

static cover emptied_again(const rising *facts) {
    static const char words[] = "the program, which has emptied it before";
    const cause *subject = facts->subject;
    // Runs may end at ever later points between two emptyings, which only the checkpoints show.
    if (!facts->is_within_run && facts->keeper.collection && !subject->rise.accumulates) {
        size_t count = cause_site(subject)->levels.count;
        SCOPED int64_t *levels = memory_new(count, sizeof *levels);
        for (size_t i = 0; i < count; i++)
            levels[i] = cause_site(subject)->levels.items[i].bytes;
        climbs found = find_climbs(levels, count, subject->bytes);
        if (found.falls >= FEWEST_REPEATS)
            return (cover){scaled(levels[found.highest], REFILL_PERCENT / 100.0), words};
    }
    if (subject->rise.kind != TREND_REFILLING && facts->fall == NO_INDEX)
        return NONE;
    const int64_t *bytes = facts->bytes;
    int64_t ceiling = bytes[rises_top(subject, bytes)];
    if (subject->rise.kind == TREND_REFILLING && subject->rise.accumulates &&
        falls_from(ceiling, bytes, subject->known) > FEWEST_REPEATS)
        return (cover){scaled(ceiling, REFILL_PERCENT / 100.0), words};
    climbs found = find_climbs(bytes, subject->known, subject->bytes);
    // Few falls show a habit if the program had a use for the memory, or has climbed as far again.
    bool is_habit = found.falls > FEWEST_REPEATS ||
                    (found.falls > 0 &&
                     (!is_read(facts, "never") ||
                      scaled(bytes[found.last], REFILL_PERCENT / 100.0) >= bytes[found.highest]));
    double factor = REFILL_PERCENT / 100.0 * work_growth(subject, found.highest);
    return is_habit ? (cover){scaled(bytes[found.highest], factor), words} : NONE;
}

// By how much it has risen at the sites that are mostly of one kind of memory.
static int64_t growth_of(const cause *subject, peak_kind kind) {
    int64_t growth = 0;
    ARRAY_EACH (cut, subject->slices) {
        const alloc_site *site = &subject->owner->sites.items[cut->site];
        if (2 * site->kinds[kind] > site->kinds_whole)
            growth += slice_growth(cut, subject->rise.first, subject->rise.last);
    }
    return growth;
}

// What a site of weights really had at each moment up to the rise's end. NULL for any other site.
// The slices cannot tell, since a run is charged with its model's weights whenever they were made.
static int64_t *weights_at(const cause *subject, size_t site) {
    const alloc_site *place = &subject->owner->sites.items[site];
    const gauge *total = site_gauge(subject->owner, site);
    if (!place->kinds[KIND_WEIGHTS] || total != site_gauge(subject->owner, subject->main_site))
        return NULL;
    int64_t *bytes = memory_new(subject->rise.last + 1, sizeof *bytes);
    for (size_t i = 0, next = 0; i <= subject->rise.last; i++) {
        for (; next < place->levels.count; next++) {
            size_t checkpoint = place->levels.items[next].checkpoint;
            if (checkpoint >= total->checkpoints.count ||
                total->checkpoints.items[checkpoint].time_us > cause_moment(subject, i)->time_us)
                break;
        }
        bytes[i] = next ? place->levels.items[next - 1].bytes : 0;
    }
    return bytes;
}

// From any low point, so that a teacher that goes meanwhile hides nothing.
static int64_t most_gained(const int64_t *bytes, size_t from, size_t to) {
    int64_t most = 0;
    int64_t lowest = bytes[from];
    for (size_t i = from; i <= to; i++) {
        lowest = smaller(lowest, bytes[i]);
        most = larger(most, bytes[i] - lowest);
    }
    return most;
}

// Weights that pile up are a fifth of a rise or more, and replace no others. They are the cause's
// own, or come in both halves of the rise, as a copy of the best model does not.
static bool weights_pile_up(const cause *subject, int64_t risen) {
    rise span = subject->rise;
    SCOPED int64_t *all = memory_new(span.last + 1, sizeof *all);
    int64_t own = 0;
    int64_t early = 0;
    int64_t late = 0;
    for (size_t site = 0; site < subject->owner->sites.count; site++) {
        SCOPED int64_t *bytes = weights_at(subject, site);
        if (!bytes)
            continue;
        for (size_t i = span.first; i <= span.last; i++)
            all[i] += bytes[i];
        early += llabs(bytes[span.middle] - bytes[span.first]);
        late += llabs(bytes[span.last] - bytes[span.middle]);
        if (bytes[span.last] == bytes[span.first])
            continue;
        ARRAY_EACH (cut, subject->slices)
            if (cut->site == site && slice_growth(cut, span.first, span.last) > 0)
                own += cut->bytes;
    }
    int64_t least = risen / NOTABLE_SHARE_DIVISOR / 2;
    return most_gained(all, span.first, span.last) > least &&
           (own > least || (early > least && (late > least || span.middle == span.last)));
}

// Each of a fixed set of models gets its gradients and its optimizer's state at its first step.
static cover same_weights(const rising *facts) {
    const cause *subject = facts->subject;
    if (!facts->keeper.per_weight)
        return NONE;
    rise span = subject->rise;
    int64_t risen = facts->bytes[span.last] - facts->bytes[span.first];
    if (weights_pile_up(subject, risen))
        return NONE;
    int64_t rest = risen - growth_of(subject, KIND_GRADIENTS) - growth_of(subject, KIND_STATE) -
                   growth_of(subject, KIND_WEIGHTS);
    return (cover){subject->bytes - larger(rest, 0), "the number of weights, which does not rise"};
}

static cover one_model(const rising *facts) {
    const cause *subject = facts->subject;
    if (!facts->keeper.model || facts->keeper.regrown)
        return NONE;
    if (!subject->rise.accumulates)
        return (cover){COVERS_ALL, "one model at a time"};
    // A census counts no passes, so it cannot show that none was made.
    bool is_idle =
        !facts->uses_model && !site_gauge(subject->owner, subject->main_site)->peak.told.sampled;
    return facts->is_within_run && is_idle ? (cover){COVERS_ALL, "the size of one model"} : NONE;
}

static cover work_in_hand(const rising *facts) {
    static const char words[] = "the size of the work in hand, which has grown as well";
    const cause *subject = facts->subject;
    // Such a cache has blocks of each size apart, so larger work leaves the smaller ones idle.
    if (role_is(cause_site(subject)->role, MAYBE_IDLE) &&
        cause_site(subject)->sizes.count > FEWEST_REPEATS)
        return (cover){COVERS_ALL, words};
    // The graph of one forward pass may be too large, but does not pile up.
    if (facts->keeper.one_pass && facts->is_within_run && !facts->trains)
        return (cover){COVERS_ALL, "one forward pass"};
    if (subject->rise.accumulates || facts->keeper.regrown || subject->by == BY_REMAINDER)
        return NONE;
    // Attention takes the square of the length.
    double growth = work_growth(subject, subject->rise.middle);
    return growth > 1 ? (cover){scaled(facts->bytes[subject->rise.middle], growth * growth), words}
                      : NONE;
}

// Without the graphs, and the storage behind views.
static int64_t readable_bytes(const rising *facts) {
    // On the host, a graph is known to have served only where backward passes went on beside it.
    if (facts->subject->table->memory == MEMORY_HOST && !moved_beside(facts->subject, ON_BACKWARD))
        return facts->subject->bytes;
    double wasted = facts->keeper.blocks
                        ? (double)facts->keeper.wasted / (double)larger(facts->keeper.bytes, 1)
                        : facts->keeper.graph;
    return scaled(facts->subject->bytes, 1 - wasted);
}

// Whether its loop came to an end by itself. A job that goes on is judged as if it ended now.
static bool is_over(const rising *facts) {
    process_ending ending = facts->subject->owner->ending;
    return facts->subject->rise.loop_ended || facts->fall != NO_INDEX || ending == ENDING_EXITED ||
           ending == ENDING_NOT_YET;
}

static cover sized_by_its_loop(const rising *facts) {
    bool is_replaced = facts->keeper.afresh && !facts->subject->rise.accumulates &&
                       !facts->keeper.regrown && facts->subject->by == BY_HOLDER;
    return (cover){is_replaced && !is_read(facts, "never") && is_over(facts) ? COVERS_ALL : 0,
                   "the size that its loop asks for"};
}

static cover result(const rising *facts) {
    const cause *subject = facts->subject;
    bool is_read_whole = is_read(facts, "all");
    // A data set is read item by item once it is complete, and a server's cache all along.
    bool is_used = is_read_whole ? is_over(facts) : !is_read(facts, "never") && went_on(subject);
    return (cover){facts->is_within_run && !facts->trains && is_used ? readable_bytes(facts) : 0,
                   is_read_whole ? "a result, which the program reads"
                                 : "its loop, which ended before the rest of the work"};
}

// What lasts no longer than the test, call or backward pass that it is for.
static cover given_back(const rising *facts) {
    const cause *subject = facts->subject;
    process *one = subject->owner;
    if (!facts->is_within_run || facts->fall == NO_INDEX)
        return NONE;
    // A global goes only if the program drops it on purpose.
    bool is_global =
        facts->keeper.held_by.count && facts->keeper.held_by.items->kind == STEP_GLOBAL;
    bool may_be_read = !is_read(facts, "never") && !is_read(facts, "items");
    bool by_call = !facts->uses_model && (is_global || may_be_read) &&
                   subject->by != BY_REMAINDER && (one->header.python || only_allocates(subject));
    // The window at the top may have the start of the pass.
    size_t before = subject->rise.last - (subject->rise.last > 0);
    int64_t passes = cause_reading(subject, before, ON_BACKWARD);
    bool by_backward = facts->keeper.wasted &&
                       cause_reading(subject, subject->rise.middle, ON_BACKWARD) >= passes &&
                       cause_reading(subject, facts->fall, ON_BACKWARD) > passes;
    int64_t level = by_call ? readable_bytes(facts) : 0;
    return (cover){process_runs_tests(one) || by_backward ? COVERS_ALL : level, NULL};
}

static cover replaces_other_memory(const rising *facts) {
    const cause *subject = facts->subject;
    int64_t least = INT64_MAX;
    int64_t most = 0;
    for (size_t i = subject->rise.middle; i <= subject->rise.last; i++) {
        least = smaller(least, cause_moment(subject, i)->floor);
        most = larger(most, cause_moment(subject, i)->floor);
    }
    int64_t growth = facts->bytes[subject->rise.last] - facts->bytes[subject->rise.middle];
    bool is_level = least > 0 && subject->rise.last - subject->rise.middle > RECENT_MOMENTS &&
                    most - least < growth / MINOR_SHARE_DIVISOR;
    return is_level ? (cover){COVERS_ALL, "the memory that it replaces"} : NONE;
}

static bool is_collection_a_variable(const holder_record *keeper) {
    for (size_t i = 1; i < keeper->held_by.count; i++)
        if (keeper->held_by.items[i].kind == STEP_ITEM)
            return keeper->held_by.items[i - 1].kind == STEP_GLOBAL ||
                   keeper->held_by.items[i - 1].kind == STEP_LOCAL;
    return false;
}

// A constructor's calls are counted at its first stacks. JAX compiles under those, and never comes
// back to them. Then the items count the calls, unless they are read, as a model's layers are. An
// attribute may be read unseen, as part of a pytree.
static bool items_show_calls(const cause *subject) {
    const holder_record *keeper = subject->by == BY_HOLDER ? subject->keeper : NULL;
    const alloc_site *site = cause_site(subject);
    return keeper && site->role == ROLE_ARRAY && site->origin == ORIGIN_CONSTRUCTOR &&
           keeper->items >= FEWEST_CALLS && is_collection_a_variable(keeper) && keeper->reads &&
           strcmp(keeper->reads, "never") == 0;
}

bool excuses_is_seldom(const cause *subject) {
    if (!subject->repeats)
        return !items_show_calls(subject);
    if (subject->table->at_run_ends || subject->owner->header.python || !subject->rise.accumulates)
        return false;
    SCOPED int64_t *counts = cause_counts(subject);
    return counts[subject->rise.end] <= LARGEST_LIKELY_POOL && only_allocates(subject);
}

// A few items of a collection, or of a job that has more to come, may be the start of a leak.
static cover set_up(const rising *facts) {
    const cause *subject = facts->subject;
    if (cause_is(subject, HOLDER_KERNELS))
        return (cover){subject->rise.base + MOST_CODE_BYTES,
                       "the number of shapes that the program uses"};
    bool may_go_on = subject->by != BY_REMAINDER && cause_site(subject)->origin == ORIGIN_DIRECT &&
                     subject->rise.accumulates && facts->fall == NO_INDEX &&
                     !subject->rise.loop_ended &&
                     (!subject->owner->exited || facts->keeper.collection);
    size_t runs = process_run_count(subject->owner);
    bool is_before_runs = facts->is_within_run &&
                          (runs > 1 || process_runs_tests(subject->owner)) &&
                          cause_moment(subject, subject->rise.last)->runs_begun == 0;
    return (cover){is_before_runs || (excuses_is_seldom(subject) && !may_go_on) ? COVERS_ALL : 0,
                   NULL};
}

static cover judged_at_run_ends(const rising *facts) {
    const cause *subject = facts->subject;
    bool is_left = facts->is_within_run && subject->by != BY_REMAINDER && cause_spans_runs(subject);
    return (cover){is_left ? COVERS_ALL : 0, NULL};
}

// The rest are of host memory.

static bool moved_at_all(const cause *subject, progress_clock clock) {
    return cause_reading(subject, subject->rise.last, clock) >
           cause_reading(subject, subject->rise.first, clock);
}

// Like the tolerance, it covers nothing of a rise that is larger.
static cover creep(const rising *facts) {
    const cause *subject = facts->subject;
    bool is_creep = subject->by != BY_HOLDER && subject->by != BY_SHARED_PATH &&
                    subject->bytes < HOST_CREEP_FACTOR * subject->table->tolerance;
    return (cover){is_creep ? COVERS_ALL : 0, NULL};
}

// The most that has come and gone: tensors, or a holder that was replaced by a larger one.
static int64_t turnover(const process *one) {
    int64_t most = host_last_split(one)->told.most_tensors * SLACK_PER_TENSORS;
    ARRAY_EACH (split, one->host.splits)
        ARRAY_EACH (holder, split->search.holders)
            most = holder->retains ? most : larger(most, holder->bytes * LIMIT_PERCENT / 100);
    return most;
}

static cover slack_of_glibc(const rising *facts) {
    const cause *subject = facts->subject;
    const process *one = subject->owner;
    if (!cause_is(subject, HOLDER_GLIBC))
        return NONE;
    if (subject->table->is_beside_lost_tensors) // It lies between those, and goes with them.
        return (cover){COVERS_ALL, NULL};
    // A small block that stays, such as a gathered prediction, may leave a large tensor's room idle
    // behind it. That has a result's excuse: a model only inferred, and the job came to its end.
    bool only_inferred = one->ending == ENDING_EXITED && facts->is_within_run &&
                         !moved_at_all(subject, ON_STEPS) && moved_at_all(subject, ON_FORWARD);
    // Ever larger tensors do not fit the holes that earlier ones left.
    int64_t first = one->host.splits.count ? one->host.splits.items->told.most_tensors : 0;
    bool work_grew =
        host_last_split(one)->told.most_tensors > first + first / NOTABLE_SHARE_DIVISOR;
    int64_t room = only_inferred || work_grew ? one->header.host_memory / NOTABLE_SHARE_DIVISOR : 0;
    // These limits include the tolerance, which the judge allows above any level.
    return (cover){larger(turnover(one), room) - subject->table->tolerance, NULL};
}

// Each run made its own, as where a sweep goes on to ever larger data sets.
static cover made_anew(const rising *facts) {
    bool is_new =
        facts->subject->by == BY_HOLDER && !facts->keeper.retains && !facts->is_within_run;
    return (cover){is_new ? COVERS_ALL : 0, NULL};
}

// No variable leads to what a comprehension, list() or pandas' apply() is still gathering. By the
// end one does, or it has been freed.
static cover being_gathered(const rising *facts) {
    const cause *subject = facts->subject;
    const host_split *end = &subject->owner->host.at_exit;
    if (!end->searched || subject->owner->ending != ENDING_EXITED)
        return NONE;
    if (facts->keeper.held_by.count && facts->keeper.held_by.items->kind == STEP_NATIVE)
        ARRAY_EACH (holder, end->search.holders)
            if (strcmp(holder->key, facts->keeper.key) == 0)
                return (cover){holder->bytes < facts->keeper.bytes / 2 ? COVERS_ALL : 0, NULL};
    int64_t least = host_parts_native(end);
    int64_t most = least;
    ARRAY_EACH (split, subject->owner->host.splits) {
        least = split->searched ? smaller(least, host_parts_native(split)) : least;
        most = split->searched ? larger(most, host_parts_native(split)) : most;
    }
    bool has_gone = cause_is(subject, HOLDER_MALLOC) && !moved_at_all(subject, ON_STEPS) &&
                    host_parts_native(end) < (least + most) / 2;
    return (cover){has_gone ? COVERS_ALL : 0, NULL};
}

static const struct {
    cover (*find)(const rising *facts);
    enum { ALWAYS, UNLESS_GPU_FILLED, OF_HOST_MEMORY } holds;
} EXCUSES[] = {
    {judged_at_run_ends, ALWAYS},
    {declared_limit, UNLESS_GPU_FILLED},
    {one_model, ALWAYS},
    {same_weights, ALWAYS},
    {work_in_hand, ALWAYS},
    {emptied_again, UNLESS_GPU_FILLED},
    {sized_by_its_loop, UNLESS_GPU_FILLED},
    {result, UNLESS_GPU_FILLED},
    {given_back, ALWAYS},
    {replaces_other_memory, ALWAYS},
    {set_up, ALWAYS},
    {creep, OF_HOST_MEMORY},
    {slack_of_glibc, OF_HOST_MEMORY},
    {made_anew, OF_HOST_MEMORY},
    {being_gathered, OF_HOST_MEMORY},
};

// Whether it was growing when its GPU ran out, and was much of what filled it.
static bool filled_gpu(const cause *subject) {
    size_t after = subject->rise.end + 1;
    ARRAY_EACH (failure, subject->owner->failures) {
        const report_failure *at = &failure->entry;
        int64_t in_use = at->this_run_bytes + at->earlier_runs_bytes + at->setup_bytes;
        if (site_gauge(subject->owner, subject->main_site) ==
                process_gauge(subject->owner, MEMORY_DEVICE, at->device) &&
            at->time_us >= cause_moment(subject, subject->rise.middle)->time_us &&
            (after >= subject->known || at->time_us <= cause_moment(subject, after)->time_us) &&
            subject->bytes >= in_use / NOTABLE_SHARE_DIVISOR)
            return true;
    }
    return false;
}

cover excuses_find(const cause *subject, const int64_t *bytes) {
    rising facts = {
        .subject = subject,
        .bytes = bytes,
        .keeper = subject->keeper ? *subject->keeper : (holder_record){0},
        // Host memory has one inventory, which stands for that at the runs' ends too.
        .is_within_run = !subject->table->at_run_ends &&
                         !(subject->table->memory == MEMORY_HOST && cause_spans_runs(subject)),
        .trains = moved_beside(subject, ON_STEPS),
        .uses_model = moved_beside(subject, ON_BACKWARD) || moved_beside(subject, ON_FORWARD),
        .fall = NO_INDEX,
    };
    int64_t half = (bytes[subject->rise.first] + bytes[subject->rise.last]) / 2;
    size_t end = facts.is_within_run ? subject->table->moments.count : subject->known;
    for (size_t i = end; i-- > subject->rise.last;)
        facts.fall = bytes[i] < half ? i : facts.fall;
    cover best = NONE;
    for (size_t i = 0; i < sizeof EXCUSES / sizeof *EXCUSES && best.level < subject->bytes; i++) {
        if (EXCUSES[i].holds == OF_HOST_MEMORY && subject->table->memory != MEMORY_HOST)
            continue;
        cover next = EXCUSES[i].find(&facts);
        if (next.level > best.level &&
            !(EXCUSES[i].holds == UNLESS_GPU_FILLED && filled_gpu(subject)))
            best = next;
    }
    return best;
}
