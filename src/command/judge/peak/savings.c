#include "judge/peak/savings.h"

#include "advice/advice.h"
#include "judge/replay/stacks.h"
#include "records/holder_key.h"

enum {
    MOST_CHANGES = 16,
    // So many blocks from one site are a model's layers, or the passes of a loop.
    FEWEST_REPEATS = 4,
};

typedef struct {
    saving told;
    bool *lowers; // For each row.
    bool is_chosen;
} change;

typedef struct {
    const peak_contents *split;
    const profile *held;
    const sweep_report *report;
    ARRAY(change) changes;
} savings;

static int64_t high_of(const profile *held, const profile_row *row) {
    if (row->site == held->site)
        return held->told.bytes;
    return row->below < 0 ? 0 : held->told.bytes - row->below;
}

// A graph grows within its statement, so only the top of that is known to fall.
static int64_t peak_after(const savings *all) {
    const profile *held = all->held;
    int64_t highest = held->told.bytes / PEAK_LOW_DIVISOR;
    bool has_own_row = index_map_find(&held->row_by_site, held->site) != NO_INDEX;
    for (size_t i = 0; i < held->rows.count; i++) {
        int64_t high = high_of(held, &held->rows.items[i]);
        int64_t top = held->told.bytes;
        int64_t freed = 0;
        ARRAY_EACH (each, all->changes) {
            if (!each->is_chosen || !each->lowers[i])
                continue;
            if (each->told.is_graph)
                top -= each->told.bytes;
            else
                freed += each->told.bytes;
        }
        highest = larger(highest, smaller(high, top) - freed);
    }
    return has_own_row ? highest : held->told.bytes;
}

static change *add_change(savings *all, saving told) {
    arena *kept = all->split->owner->kept;
    change *added = ARENA_APPEND(kept, all->changes);
    *added = (change){told, arena_new(kept, all->held->rows.count, sizeof(bool)), false};
    return added;
}

static const holder_record *main_keeper(const savings *all, size_t row) {
    const process *one = all->split->owner;
    share_list found = all->split->holders[row];
    return found.count && found.items->holder != NO_INDEX ? &one->holders.items[found.items->holder]
                                                          : NULL;
}

static bool is_accused(const savings *all, const holder_record *keeper) {
    ARRAY_EACH (finding, all->report->findings) {
        uint64_t fingerprint = holder_key_fingerprint(keeper->key, finding->memory);
        bool is_same = finding->fingerprint == fingerprint;
        ARRAY_EACH (alias, finding->aliases)
            is_same |= alias->fingerprint == fingerprint;
        if (is_same && finding->verdict != VERDICT_KEPT)
            return true;
    }
    return false;
}

// Graphs that a holder gathers from pass to pass. The search for growth has seen those, even if the
// peak came only once, and has their remedy.
static void add_gathered(savings *all, const holder_record *keeper) {
    const remedy *cure = remedy_for(keeper->remedies, "any");
    int64_t bytes = 0;
    int64_t passes = INT64_MAX;
    for (size_t i = 0; i < all->held->rows.count; i++) {
        const profile_row *row = &all->held->rows.items[i];
        if (main_keeper(all, i) != keeper || row->blocks < FEWEST_REPEATS)
            continue;
        if (row->freed_in_pass)
            return;
        bytes += all->split->rows[i].of[KIND_SAVED];
        passes = smaller(passes, row->blocks);
    }
    if (!bytes || !cure || !cure->edits.count || is_accused(all, keeper))
        return;
    change *added = add_change(
        all, (saving){keeper->held_by, *cure, bytes - 2 * (bytes / passes), .is_graph = true});
    // The sites of that loop are those that were at work in its last pass.
    int64_t one_pass = 2 * (bytes / passes) + all->split->sum.of[KIND_IN_FLIGHT];
    for (size_t i = 0; i < all->held->rows.count; i++)
        added->lowers[i] =
            high_of(all->held, &all->held->rows.items[i]) >= all->held->told.bytes - one_pass;
}

static void add_all_gathered(savings *all) {
    SCOPED index_map seen = {0};
    for (size_t i = 0; i < all->held->rows.count && all->changes.count < MOST_CHANGES; i++) {
        const holder_record *keeper = main_keeper(all, i);
        if (keeper && keeper->graph && all->split->rows[i].of[KIND_SAVED] &&
            index_map_tally(&seen, (uintptr_t)keeper) == 1)
            add_gathered(all, keeper);
    }
}

static void add_told(savings *all, const saving *told, size_t gathered) {
    change *added = add_change(all, *told);
    bool is_repeat = false;
    ARRAY_EACH (id, told->site_ids) {
        size_t site = process_site_index(all->split->owner, *id);
        size_t row = index_map_find(&all->held->row_by_site, site);
        if (row == NO_INDEX)
            continue;
        added->lowers[row] = true;
        const holder_record *keeper = told->is_graph ? main_keeper(all, row) : NULL;
        is_repeat |= keeper && keeper->graph && (gathered || is_accused(all, keeper));
    }
    all->changes.count -= is_repeat;
}

static int64_t peak_with(savings *all, change *one, bool is_chosen) {
    bool before = one->is_chosen;
    one->is_chosen = is_chosen;
    int64_t peak = peak_after(all);
    one->is_chosen = before;
    return peak;
}

static int64_t least_worth_saving(const report_peak *peak, const savings *all) {
    return larger(peak->bytes / SAVING_DIVISOR, all->report->tolerance_bytes);
}

// Two changes may each save nothing without the other, so all are tried together before any is
// left out. Those that remain are listed best first.
static void choose(report_peak *peak, savings *all, bool with_edits) {
    int64_t trifle = least_worth_saving(peak, all);
    SCOPED ARRAY(change *) wanted = {0};
    ARRAY_EACH (each, all->changes)
        each->is_chosen |= (each->told.remedy.edits.count > 0) == with_edits;
    for (size_t i = all->changes.count; i-- > 0;) {
        change *each = &all->changes.items[i];
        if ((each->told.remedy.edits.count > 0) != with_edits)
            continue;
        each->is_chosen = peak_with(all, each, false) - peak_after(all) >= trifle;
        if (each->is_chosen)
            *ARRAY_APPEND(wanted) = each;
    }
    ARRAY_EACH (each, wanted)
        (*each)->is_chosen = false;
    for (size_t left = wanted.count; left > 0; left--) {
        change *best = NULL;
        ARRAY_EACH (each, wanted)
            if (!(*each)->is_chosen &&
                (!best || peak_with(all, *each, true) <= peak_with(all, best, true)))
                best = *each;
        if (!best)
            return;
        const remedy *cure = &best->told.remedy;
        *ARENA_APPEND(all->split->owner->kept, peak->avoidable) = (report_avoidable){
            peak_after(all) - peak_with(all, best, true), best->told.held_by,
            (report_frame){.file = cure->file, .line = cure->line, .function = cure->function},
            cure->text, cure->edits};
        best->is_chosen = true;
    }
}

// With a checkpoint round each layer, what stays is each one's input, and one layer with its
// gradients. Where a layer is no more than a tensor or two, it takes runs of layers to save
// anything.
static int64_t freed_by_checkpoints(const peak_contents *split) {
    int64_t bytes = 0;
    int64_t one_layer = 0;
    int64_t input = INT64_MAX;
    int64_t layers = 0;
    for (size_t i = 0; i < split->held->rows.count; i++) {
        const profile_row *row = &split->held->rows.items[i];
        int64_t saved = smaller(split->rows[i].of[KIND_SAVED],
                                split->held->told.failed ? INT64_MAX : row->freed_in_pass);
        if (stacks_has_frame(split->owner, row->site, "/torch/utils/checkpoint.py", NULL))
            return 0;
        if (row->blocks < 2 || !saved ||
            split->owner->sites.items[row->site].origin != ORIGIN_FORWARD)
            continue;
        bytes += saved;
        one_layer += saved / row->blocks;
        if (saved >= split->sum.of[KIND_SAVED] / 32 && saved < input) {
            input = saved;
            layers = row->blocks;
        }
    }
    int64_t root = 1;
    while (root * root < smaller(layers, 1 << 20))
        root++;
    return layers ? bytes - smaller(input + one_layer * 3 / 2, 2 * (bytes / root)) : 0;
}

// Only PyTorch has such optimizers, and none of them stands in for L-BFGS.
static int64_t freed_by_small_state(const peak_contents *split) {
    int64_t bytes = 0;
    for (size_t i = 0; i < split->held->rows.count; i++) {
        size_t site = split->held->rows.items[i].site;
        if (split->rows[i].of[KIND_STATE] && !stacks_framework(split->owner, site) &&
            !stacks_has_frame(split->owner, site, "/torch/optim/lbfgs.py", NULL) &&
            !stacks_has_frame(split->owner, site, "/bitsandbytes/", NULL) &&
            !stacks_has_frame(split->owner, site, "/torchao/", NULL))
            bytes += split->rows[i].of[KIND_STATE] / 4 * 3;
    }
    return bytes;
}

// What ran once before the training, such as the loading of a model, stays as high as it was.
static bool is_in_step(const peak_contents *split, const profile_row *row) {
    const alloc_site *place = &split->owner->sites.items[row->site];
    return place->repeats || row->site == split->held->site || place->origin == ORIGIN_FORWARD ||
           stacks_has_frame(split->owner, row->site, "/torch/autograd/", NULL) ||
           stacks_has_frame(split->owner, row->site, "/torch/nn/functional.py", NULL) ||
           stacks_has_frame(split->owner, row->site, "/torch/optim/", NULL);
}

static void add_trade_off(report_peak *peak, savings *all, int64_t floor, const char *advice) {
    change *only = &all->changes.items[all->changes.count - 1];
    int64_t bytes = peak->bytes - larger(floor, peak_with(all, only, true));
    if (bytes >= least_worth_saving(peak, all))
        *ARENA_APPEND(all->split->owner->kept, peak->trade_offs) =
            (report_trade_off){bytes, advice};
}

static void list_trade_offs(report_peak *peak, savings *all) {
    const peak_contents *split = all->split;
    const profile *held = all->held;
    change *tried =
        add_change(all, (saving){.bytes = freed_by_checkpoints(split), .is_graph = true});
    // The loss is worked out while the activations are there, though in no module.
    for (size_t i = 0; i < held->rows.count; i++)
        tried->lowers[i] =
            is_in_step(split, &held->rows.items[i]) &&
            !stacks_has_frame(split->owner, held->rows.items[i].site, "/torch/optim/", NULL);
    add_trade_off(peak, all, held->told.failed ? 0 : held->told.after_pass,
                  "Gradient checkpointing (torch.utils.checkpoint) would compute most of the saved "
                  "activations again in the backward pass, at the cost of a second forward pass.");

    tried = add_change(all, (saving){.bytes = freed_by_small_state(split)});
    for (size_t i = 0; i < held->rows.count; i++)
        tried->lowers[i] = is_in_step(split, &held->rows.items[i]);
    add_trade_off(peak, all, 0,
                  "An optimizer with 8-bit state, as bitsandbytes and torchao have, would keep a "
                  "quarter of it. That changes the training a little.");
    ARRAY_SORT_BY(peak->trade_offs, bytes, -1);
}

void savings_list(report_peak *peak, const peak_contents *split, saving_list told,
                  const sweep_report *report) {
    if (peak->bytes / PEAK_TOLERANCES < report->tolerance_bytes || peak->sampled)
        return;
    savings all = {split, split->held, report, {0}};
    list_trade_offs(peak, &all);
    all.changes.count = 0;
    add_all_gathered(&all);
    size_t gathered = all.changes.count;
    for (size_t i = 0; i < told.count && i < MOST_CHANGES; i++)
        add_told(&all, &told.items[i], gathered);
    choose(peak, &all, true);
    choose(peak, &all, false);
}
