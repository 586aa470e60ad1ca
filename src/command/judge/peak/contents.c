#include "judge/peak/contents.h"

#include "base/hash.h"
#include "judge/replay/searches.h"
#include "judge/replay/stacks.h"
#include "util/steps.h"

// Gradients that are larger than their weights by more than this part are not only rounded.
enum { MOST_ROUNDING_DIVISOR = 8 };

static site_words words_of(const process *one, size_t site) {
    size_t index = index_map_find(&one->words_by_id, (uint64_t)one->sites.items[site].id);
    return index == NO_INDEX ? (site_words){.module = ""} : one->words.items[index];
}

static const holder_record *keeper_of(const process *one, const share *part) {
    const holder_record *keeper =
        part->holder == NO_INDEX ? NULL : &one->holders.items[part->holder];
    return keeper && !keeper->unexplained && !holder_is_temporary(keeper) ? keeper : NULL;
}

// The error that ended a job has kept the variables of its last step, but only since then.
static share_list holders_of(const process *one, size_t site) {
    share_list found = one->sites.items[site].searched.shares;
    const holder_record *keeper = found.count ? keeper_of(one, found.items) : NULL;
    return keeper && keeper->last_traceback ? (share_list){0} : found;
}

static share_list *holders_by_row(process *one, const profile *held, const holdings *then) {
    share_list *lists = arena_new(one->kept, held->rows.count, sizeof *lists);
    for (size_t i = 0; !then && i < held->rows.count; i++)
        lists[i] = holders_of(one, held->rows.items[i].site);
    for (size_t i = 0; then && i < then->shares.count; i++) {
        size_t row = index_map_find(&held->row_by_site, then->shares.items[i].site);
        if (row != NO_INDEX && lists[row].count++ == 0)
            lists[row].items = &then->shares.items[i];
    }
    return lists;
}

// For memory that no search has seen, as when a model has gone with its function's variables.
static peak_kind kind_by_stack(const process *one, const profile_row *row, bool is_held) {
    const alloc_site *place = &one->sites.items[row->site];
    if (place->kinds_whole || is_held || place->origin == ORIGIN_FORWARD)
        return KIND_OTHER;
    if (stacks_has_frame(one, row->site, "/torch/nn/modules/", "__init__") ||
        stacks_has_frame(one, row->site, "/torch/nn/modules/", "_apply"))
        return KIND_WEIGHTS;
    return stacks_has_frame(one, row->site, "/torch/optim/", "_init_group") ? KIND_STATE
                                                                            : KIND_OTHER;
}

static void take(kind_sizes *sizes, peak_kind kind, int64_t bytes) {
    bytes = larger(0, smaller(bytes, sizes->of[KIND_OTHER]));
    sizes->of[KIND_OTHER] -= bytes;
    sizes->of[kind] += bytes;
}

static void round_off(kind_sizes *sizes, peak_kind kind, double part) {
    int64_t bytes = (int64_t)((double)sizes->of[kind] * part);
    sizes->of[kind] -= bytes;
    sizes->of[KIND_ROUNDING] += bytes;
}

static int64_t as_searched(const alloc_site *place, const profile_row *row, peak_kind kind) {
    double part = (double)place->kinds[kind] / (double)larger(place->kinds_whole, 1);
    return part <= 0 ? 0 : part >= 1 ? row->bytes : (int64_t)((double)row->bytes * part);
}

// A search says what a site's blocks are for. What a backward pass makes or frees is told by its
// life instead, since no search sees the middle of one.
static kind_sizes split_row(const process *one, const profile *held, const profile_row *row,
                            share_list holders) {
    const alloc_site *place = &one->sites.items[row->site];
    site_words words = words_of(one, row->site);
    bool is_held = words.variable.count || (holders.count && keeper_of(one, holders.items));
    kind_sizes sizes = {.of[KIND_OTHER] = row->bytes};
    if (place->part == BOOKS_LIBRARIES)
        take(&sizes, KIND_LIBRARIES, row->bytes);
    if (row->is_backward) {
        bool is_searched = held->told.failed && row->site == held->site;
        take(&sizes, KIND_IN_FLIGHT,
             is_searched ? row->bytes - as_searched(place, row, KIND_GRADIENTS)
                         : row->freed_in_pass);
        take(&sizes, KIND_GRADIENTS, row->bytes);
    }
    for (peak_kind kind = 0; kind < KIND_SAVED; kind++)
        take(&sizes, kind, as_searched(place, row, kind));
    take(&sizes, kind_by_stack(one, row, is_held), row->bytes);
    for (peak_kind kind = 0; kind < KIND_SAVED && place->memory == MEMORY_DEVICE; kind++)
        round_off(&sizes, kind, words.rounding);
    take(&sizes, KIND_SAVED, larger(row->freed_in_pass, as_searched(place, row, KIND_SAVED)));
    if (one->header.python && !held->told.sampled && !is_held)
        take(&sizes, KIND_IN_FLIGHT,
             held->told.failed && place->origin ? row->bytes : row->freed_before);
    return sizes;
}

static void add_up(peak_contents *split) {
    split->sum = (kind_sizes){0};
    for (size_t i = 0; i < split->held->rows.count; i++)
        for (peak_kind kind = 0; kind < PEAK_KINDS; kind++)
            split->sum.of[kind] += split->rows[i].of[kind];
}

// No search sees gradients that last only until the optimizer's step, but they are the size of
// their weights.
static void round_off_gradients(peak_contents *split) {
    int64_t weights = split->sum.of[KIND_WEIGHTS];
    int64_t excess = split->sum.of[KIND_GRADIENTS] - weights;
    if (excess <= 0 || excess > weights / MOST_ROUNDING_DIVISOR)
        return;
    for (size_t i = 0; i < split->held->rows.count; i++) {
        const alloc_site *place = &split->owner->sites.items[split->held->rows.items[i].site];
        if (place->memory == MEMORY_DEVICE && place->role == ROLE_TENSOR)
            round_off(&split->rows[i], KIND_GRADIENTS, (double)excess / (double)(weights + excess));
    }
    add_up(split);
}

peak_contents contents_split(process *one, const profile *held, const holdings *then) {
    peak_contents split = {.owner = one,
                           .held = held,
                           .holders = holders_by_row(one, held, then),
                           .rows = arena_new(one->kept, held->rows.count, sizeof *split.rows)};
    for (size_t i = 0; i < held->rows.count; i++)
        split.rows[i] = split_row(one, held, &held->rows.items[i], split.holders[i]);
    add_up(&split);
    round_off_gradients(&split);
    return split;
}

static const char *name_of(peak_kind kind, memory_role role) {
    static const char *const names[] = {"weights",           "gradients", "optimizer state",
                                        "saved activations", "libraries", "allocator's rounding",
                                        "in flight"};
    return kind < KIND_OTHER            ? names[kind]
           : role == ROLE_TENSOR        ? "other tensors"
           : role_is(role, FROM_DRIVER) ? "allocations"
                                        : "arrays";
}

static void add_piece(report_peak *peak, arena *kept, report_piece piece) {
    if (piece.bytes <= 0)
        return;
    *ARENA_APPEND(kept, peak->pieces) = piece;
    content *sum = NULL;
    ARRAY_EACH (part, peak->contains)
        sum = strcmp(part->what, piece.what) == 0 ? part : sum;
    sum = sum ? sum : ARENA_APPEND(kept, peak->contains);
    *sum = (content){piece.what, sum->bytes + piece.bytes};
}

static void add_pieces(report_peak *peak, const peak_contents *split, size_t row, peak_kind kind,
                       int64_t bytes) {
    process *one = split->owner;
    size_t site = split->held->rows.items[row].site;
    const alloc_site *place = stacks_split(one, site);
    site_words words = words_of(one, site);
    report_piece piece = {
        bytes, name_of(kind, place->role), {0}, words.module, place->allocated_at};
    // A workspace serves all lines, whichever was the first to need it.
    if (kind == KIND_LIBRARIES && role_is(place->role, SELF_EXPLAINED)) {
        add_piece(peak, one->kept, (report_piece){bytes, piece.what, .module = ""});
        return;
    }
    // A search for leaks names the optimizer, which also has the weights.
    bool is_models = (kind <= KIND_GRADIENTS || kind == KIND_ROUNDING) && words.variable.count;
    share_list found = kind == KIND_IN_FLIGHT || is_models ? (share_list){0} : split->holders[row];
    SCOPED int64_t *parts = memory_new(found.count + 1, sizeof *parts);
    if (found.count)
        searches_share(one, found, bytes, 0, parts);
    for (size_t i = 0; i < found.count; i++) {
        const holder_record *keeper = keeper_of(one, &found.items[i]);
        if (!keeper || (kind == KIND_SAVED && !keeper->graph))
            continue;
        piece.held_by = steps_to_cut(keeper->held_by, keeper->cut);
        bytes -= piece.bytes = parts[i];
        add_piece(peak, one->kept, piece);
    }
    piece.held_by =
        kind == KIND_IN_FLIGHT || kind == KIND_SAVED ? (holder_path){0} : words.variable;
    piece.bytes = bytes;
    add_piece(peak, one->kept, piece);
}

static bool ends_in_item(holder_path path) {
    return path.count && path.items[path.count - 1].kind == STEP_ITEM;
}

static uint64_t hash_without_items(holder_path path) {
    while (ends_in_item(path))
        path.count--;
    uint64_t hash = HASH_SEED;
    ARRAY_EACH (step, path)
        hash = hash_text(hash, step->text);
    return hash;
}

// The search at the peak names a variable, `results`, where one for leaks names `results[*]`.
static void name_collections_alike(report_peak *peak) {
    SCOPED index_map by_path = {0};
    report_piece *pieces = peak->pieces.items;
    ARRAY_EACH (piece, peak->pieces)
        if (ends_in_item(piece->held_by))
            index_map_claim(&by_path, hash_without_items(piece->held_by), (size_t)(piece - pieces));
    ARRAY_EACH (piece, peak->pieces) {
        size_t index = index_map_find(&by_path, hash_without_items(piece->held_by));
        if (index != NO_INDEX && !ends_in_item(piece->held_by))
            piece->held_by = pieces[index].held_by;
    }
}

void contents_list(report_peak *peak, const peak_contents *split) {
    int64_t rest = peak->bytes;
    for (size_t i = 0; i < split->held->rows.count; i++)
        for (peak_kind kind = 0; kind < PEAK_KINDS; kind++) {
            int64_t bytes = smaller(split->rows[i].of[kind], rest);
            if (bytes > 0)
                add_pieces(peak, split, i, kind, bytes);
            rest -= larger(bytes, 0);
        }
    add_piece(peak, split->owner->kept, (report_piece){rest, "not recorded", .module = ""});
    ARRAY_SORT_BY(peak->pieces, bytes, -1);
    ARRAY_SORT_BY(peak->contains, bytes, -1);
    name_collections_alike(peak);
}
