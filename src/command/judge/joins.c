#include "judge/joins.h"

#include <stdlib.h>

#include "base/hash.h"
#include "judge/stacks.h"

// Unrelated things that are each made once can rise three times by chance.
enum { FEWEST_UNRELATED_RISES = 4 };

static bool may_be_joined(const cause *piece) {
    return !cause_is_accused(piece) && !piece->undecided && !piece->bounded_by &&
           piece->by != BY_WORKSPACE && (cause_is_garbage(piece) || !piece->turns_over) &&
           !(piece->keeper && piece->keeper->cached);
}

// How many steps name the first object on the path. A function's frame is none.
static size_t root_steps(const holder_record *keeper) {
    step_kind first = keeper->held_by.count ? keeper->held_by.items->kind : STEP_UNKNOWN;
    return first == STEP_FRAME || first == STEP_NATIVE ? 2 : 1;
}

// Equal for pieces that belong together, and zero for one that belongs with none.
static uint64_t bond_of(sweep *all, const cause *piece, grouping by) {
    const alloc_site *site = cause_site(piece);
    uint64_t bond =
        hash_word(HASH_SEED + cause_is_garbage(piece), gauge_index(site->memory, site->device));
    if (by == BY_SHARED_LINE)
        bond = hash_word(bond, stacks_users_line(all, piece->owner, piece->main_site));
    if (by != BY_SHARED_PATH)
        return hash_word(bond, by);
    if (piece->by != BY_HOLDER || cause_is_garbage(piece) ||
        piece->keeper->held_by.count < root_steps(piece->keeper))
        return 0;
    for (size_t i = 0; i < root_steps(piece->keeper); i++)
        bond = hash_text(bond, piece->keeper->held_by.items[i].text);
    return bond;
}

typedef struct {
    uint64_t bond;
    cause *piece;
} candidate;

static int by_bond_then_size(const void *a, const void *b) {
    const candidate *first = a;
    const candidate *second = b;
    return first->bond != second->bond ? COMPARE(first->bond, second->bond)
           : first->piece->bytes != second->piece->bytes
               ? COMPARE(second->piece->bytes, first->piece->bytes)
               : COMPARE(first->piece, second->piece);
}

static cause join(const candidate *members, size_t count, grouping by) {
    const cause *largest = members->piece;
    cause joined = {.owner = largest->owner,
                    .key = members->bond,
                    .by = by,
                    .keeper = largest->keeper,
                    .main_site = largest->main_site};
    joined.shared_steps = by == BY_SHARED_PATH ? largest->keeper->held_by.count : 0;
    for (const candidate *next = members; next < members + count; next++) {
        cause piece = *next->piece;
        ARRAY_EACH (cut, piece.slices)
            *ARRAY_APPEND(joined.slices) = *cut;
        ARRAY_EACH (part, piece.sites)
            *ARRAY_APPEND(joined.sites) = *part;
        size_t same = 0;
        while (same < joined.shared_steps && same < piece.keeper->held_by.count &&
               strcmp(piece.keeper->held_by.items[same].text,
                      largest->keeper->held_by.items[same].text) == 0)
            same++;
        joined.shared_steps = same;
        *ARRAY_APPEND(joined.pieces) = (cause){.owner = piece.owner,
                                               .by = piece.by,
                                               .keeper = piece.keeper,
                                               .main_site = piece.main_site,
                                               .bytes = piece.bytes};
    }
    return joined;
}

static bool is_convincing(const cause *joined) {
    if (joined->by == BY_NOTHING_SHARED)
        return cause_is_accused(joined) && joined->trend.rises >= FEWEST_UNRELATED_RISES;
    return cause_is_accused(joined) || joined->undecided;
}

// Classes of tests that share their set-up each keep what it made, under one name.
static uint64_t bond_of_test_classes(sweep *all, const cause *piece) {
    const holder_record *keeper = piece->keeper;
    if (piece->by != BY_HOLDER || piece->verdict != VERDICT_LEAK || keeper->cut != 1 ||
        keeper->held_by.count < 2 || keeper->held_by.items->kind != STEP_CLASS)
        return 0;
    return hash_text(bond_of(all, piece, BY_SHARED_LINE), keeper->held_by.items[1].text);
}

static void add_up_leaks(cause *joined) {
    joined->verdict = VERDICT_LEAK;
    ARRAY_EACH (piece, joined->pieces)
        joined->bytes += piece->bytes;
}

// With no `judge`, it joins the leaks of test classes.
static void try_by(sweep *all, cause_list *causes, cause_judge *judge, grouping by) {
    ARRAY(candidate) candidates = {0};
    ARRAY_EACH (piece, *causes) {
        uint64_t bond = !judge                 ? bond_of_test_classes(all, piece)
                        : may_be_joined(piece) ? bond_of(all, piece, by)
                                               : 0;
        if (bond)
            *ARRAY_APPEND(candidates) = (candidate){bond, piece};
    }
    ARRAY_SORT(candidates, by_bond_then_size);
    for (size_t first = 0, end = 0; first < candidates.count; first = end) {
        while (end < candidates.count && candidates.items[end].bond == candidates.items[first].bond)
            end++;
        if (end - first < 2)
            continue;
        cause joined = join(&candidates.items[first], end - first, by);
        if (judge)
            judge(all, &joined);
        else
            add_up_leaks(&joined);
        if (!is_convincing(&joined)) {
            causes_free(&joined);
            continue;
        }
        for (size_t i = first; i < end; i++) {
            causes_free(candidates.items[i].piece);
            *candidates.items[i].piece = i == first ? joined : (cause){0};
        }
    }
    free(candidates.items);
    size_t kept = 0;
    ARRAY_EACH (subject, *causes)
        if (subject->owner)
            causes->items[kept++] = *subject;
    causes->count = kept;
}

void joins_try(sweep *all, cause_list *causes, cause_judge *judge) {
    for (grouping by = BY_SHARED_PATH; by <= BY_NOTHING_SHARED; by++)
        try_by(all, causes, judge, by);
    if (causes->count && process_runs_tests(causes->items->owner))
        try_by(all, causes, NULL, BY_SHARED_LINE);
}
