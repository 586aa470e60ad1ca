#include "judge/verdicts/joins.h"

#include "base/hash.h"
#include "judge/replay/stacks.h"
#include "judge/thresholds.h"

typedef enum {
    JOIN_BY_PATH,
    JOIN_BY_LINE,
    JOIN_STEADY_REST, // What comes and goes could hide a small rise, and so comes last.
    JOIN_ALL_THE_REST,
    JOIN_TEST_CLASSES,
    JOIN_ROUNDS,
} join_round;

static bool is_unjudged(const cause *piece, join_round round) {
    bool is_steady = (cause_is_garbage(piece) || !piece->turns_over) &&
                     !(piece->keeper && piece->keeper->cached);
    return !cause_is_accused(piece) && !piece->undecided && !piece->covered && !piece->bounded_by &&
           !piece->workspace && piece->repeats &&
           (is_steady || (round == JOIN_ALL_THE_REST && piece->verdict == VERDICT_KEPT));
}

// How many steps name the first object on the path. A function's frame is none.
static size_t root_steps(const holder_record *keeper) {
    step_kind first = keeper->held_by.count ? keeper->held_by.items->kind : STEP_UNKNOWN;
    return first == STEP_FRAME || first == STEP_NATIVE ? 2 : 1;
}

// Equal for pieces that belong together, and zero for one that belongs with none. The largest
// piece's evidence will stand for all, so what is read is kept apart from what is not.
static uint64_t bond_of(const cause *piece, join_round round) {
    const alloc_site *site = cause_site(piece);
    const holder_record *keeper = piece->by == BY_HOLDER ? piece->keeper : NULL;
    bool is_read = keeper && !piece->table->at_run_ends && strcmp(keeper->reads, "all") == 0;
    uint64_t bond = hash_word(HASH_SEED + cause_is_garbage(piece) + 2 * (uint64_t)is_read,
                              gauge_index(site->memory, site->device));
    if (round == JOIN_BY_LINE || round == JOIN_TEST_CLASSES)
        bond = hash_word(bond, stacks_hash_own_frames(piece->owner, piece->main_site, false));
    // Classes of tests that share their set-up each keep what it made, under one name.
    if (round == JOIN_TEST_CLASSES)
        return keeper && piece->verdict == VERDICT_LEAK && keeper->cut == 1 &&
                       keeper->held_by.count > 1 && keeper->held_by.items->kind == STEP_CLASS
                   ? hash_text(bond, keeper->held_by.items[1].text)
                   : 0;
    if (round != JOIN_BY_PATH)
        return hash_word(bond, round == JOIN_BY_LINE);
    if (!keeper || keeper->garbage || keeper->held_by.count < root_steps(keeper))
        return 0;
    for (size_t i = 0; i < root_steps(keeper); i++)
        bond = hash_text(bond, keeper->held_by.items[i].text);
    return bond;
}

typedef struct {
    uint64_t bond;
    cause *piece;
} candidate;

DEFINE_ORDER(by_bond_then_size, candidate,
             COMPARE(a->bond, b->bond) ?: COMPARE(b->piece->bytes, a->piece->bytes) ?:
             COMPARE(a->piece, b->piece))

static cause join(const candidate *members, size_t count, join_round round, cause_judge *judge) {
    const cause *largest = members->piece;
    cause joined = {.table = largest->table,
                    .owner = largest->owner,
                    .key = members->bond,
                    .by = round == JOIN_BY_PATH                                 ? BY_SHARED_PATH
                          : round == JOIN_BY_LINE || round == JOIN_TEST_CLASSES ? BY_SHARED_LINE
                                                                                : BY_NOTHING_SHARED,
                    .keeper = largest->keeper,
                    .main_site = largest->main_site,
                    .repeats = true};
    joined.shared_steps = round == JOIN_BY_PATH ? largest->keeper->held_by.count : 0;
    for (const candidate *next = members; next < members + count; next++) {
        cause piece = *next->piece;
        ARRAY_EACH (cut, piece.slices)
            *ARENA_APPEND(joined.table->kept, joined.slices) = *cut;
        size_t same = 0;
        while (same < joined.shared_steps && same < piece.keeper->held_by.count &&
               strcmp(piece.keeper->held_by.items[same].text,
                      largest->keeper->held_by.items[same].text) == 0)
            same++;
        joined.shared_steps = same;
        joined.known = piece.known > joined.known ? piece.known : joined.known;
        joined.turns_over |= piece.turns_over;
        joined.bytes += piece.bytes;
        *ARENA_APPEND(joined.table->kept, joined.pieces) = piece;
    }
    if (round == JOIN_TEST_CLASSES)
        joined.verdict = VERDICT_LEAK;
    else
        judge(&joined);
    return joined;
}

static bool is_convincing(const cause *joined) {
    if (joined->by == BY_NOTHING_SHARED)
        return cause_is_accused(joined) && joined->rise.rises >= FEWEST_UNRELATED_RISES;
    return cause_is_accused(joined) || joined->undecided;
}

// Leaves out those that were there all along, and returns how many remain.
static size_t keep_those_that_grew(candidate *members, size_t count, rise span) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t growth = 0;
        ARRAY_EACH (cut, members[i].piece->slices)
            growth += slice_growth(cut, span.first, span.end);
        if (growth > 0)
            members[kept++] = members[i];
    }
    return kept;
}

static void try_together(candidate *members, size_t count, join_round round, cause_judge *judge) {
    cause joined = join(members, count, round, judge);
    if (is_convincing(&joined) && cause_rose_within_run(&joined)) {
        size_t kept = keep_those_that_grew(members, count, joined.rise);
        if (kept == 0)
            return;
        joined = join(members, count = kept, round, judge);
    }
    for (size_t i = 0; i < count && is_convincing(&joined); i++)
        *members[i].piece = i == 0 ? joined : (cause){0};
}

static void try_round(cause_list *causes, join_round round, cause_judge *judge) {
    SCOPED ARRAY(candidate) candidates = {0};
    ARRAY_EACH (piece, *causes) {
        bool takes_part = round == JOIN_TEST_CLASSES
                              ? piece->table->at_run_ends && process_runs_tests(piece->owner)
                              : is_unjudged(piece, round);
        uint64_t bond = takes_part ? bond_of(piece, round) : 0;
        if (bond)
            *ARRAY_APPEND(candidates) = (candidate){bond, piece};
    }
    ARRAY_SORT(candidates, by_bond_then_size);
    for (size_t first = 0, end = 0; first < candidates.count; first = end) {
        while (end < candidates.count && candidates.items[end].bond == candidates.items[first].bond)
            end++;
        if (end - first > 1)
            try_together(&candidates.items[first], end - first, round, judge);
    }
    size_t kept = 0;
    ARRAY_EACH (subject, *causes)
        if (subject->owner)
            causes->items[kept++] = *subject;
    causes->count = kept;
}

void joins_try(inventory *table, cause_judge *judge) {
    for (join_round round = 0; round < JOIN_ROUNDS; round++)
        if (round != JOIN_BY_LINE || table->memory != MEMORY_HOST) // That has no lines.
            try_round(&table->causes, round, judge);
}
