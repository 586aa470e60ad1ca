#include "judge/findings/holders.h"

#include "base/hash.h"
#include "earlier/replayed.h"
#include "judge/replay/stacks.h"
#include "judge/thresholds.h"
#include "records/holder_key.h"

enum { NAMED_PIECES = 6 };

static bool is_named(const cause *subject) {
    return subject->by == BY_WORKSPACE || subject->by == BY_REMAINDER;
}

static uint64_t fingerprint_of(const cause *subject) {
    uint64_t hash = hash_text(HASH_SEED, memory_name(cause_site(subject)->memory));
    if (subject->keeper && subject->by == BY_HOLDER)
        return holder_key_fingerprint(subject->keeper->key, cause_site(subject)->memory);
    if (subject->by == BY_WORKSPACE)
        return hash_text(hash, subject->workspace->name);
    if (subject->by == BY_REMAINDER)
        return hash_text(stacks_fingerprint(subject->owner, subject->main_site),
                         subject->workspace->name);
    if (subject->by == BY_NOTHING_SHARED)
        return hash_text(stacks_fingerprint(subject->owner, subject->main_site), "unexplained");
    if (!subject->keeper || subject->by != BY_SHARED_PATH)
        return stacks_fingerprint(subject->owner, subject->main_site);
    for (size_t i = 0; i < subject->shared_steps; i++)
        hash = hash_text(hash, subject->keeper->held_by.items[i].text);
    return hash;
}

static holder_path path_of(sweep *all, const cause *subject) {
    if (subject->keeper && subject->by != BY_NOTHING_SHARED)
        return (holder_path){subject->keeper->held_by.items, subject->by == BY_SHARED_PATH
                                                                 ? subject->shared_steps
                                                                 : subject->keeper->held_by.count};
    bool is_native = is_named(subject) || subject->by == BY_NATIVE_STACK ||
                     (subject->pieces.count && !subject->owner->header.python);
    holder_path path = {0};
    *ARENA_APPEND(all->kept, path) =
        is_native ? (path_step){"native", STEP_NATIVE} : (path_step){"unknown", STEP_UNKNOWN};
    if (is_named(subject))
        *ARENA_APPEND(all->kept, path) = (path_step){subject->workspace->name, STEP_UNNAMED};
    return path;
}

static holder_kind kind_of(const cause *subject) {
    if (subject->by == BY_HOLDER)
        return HOLDER_OBJECT;
    if (is_named(subject))
        return subject->workspace->holder;
    if (subject->by == BY_SHARED_PATH)
        return HOLDER_PARTS;
    if (subject->by == BY_SHARED_LINE && subject->keeper)
        return HOLDER_NEW_EACH_TIME;
    if (subject->by == BY_NOTHING_SHARED)
        return HOLDER_MANY;
    if (!subject->owner->header.python)
        return HOLDER_NATIVE_PROGRAM;
    return subject->by == BY_NATIVE_STACK ? HOLDER_EXTENSION : HOLDER_UNSEARCHED;
}

// A search saw the holder at one moment, and the finding has the most that it ever held. What
// was a minor part of a rise, such as the weights behind a graph, is taken not to have grown.
static void scale_contents(report_finding *finding, sweep *all) {
    content_list *parts = &finding->contains;
    double searched = 0;
    ARRAY_EACH (part, *parts)
        searched += (double)larger(part->bytes, 0);
    if (searched == 0 || finding->bytes > (int64_t)1 << 53 || finding->bytes < 0)
        return;
    parts->items = arena_copy(all->kept, parts->items, parts->count, sizeof *parts->items);
    int64_t rest = finding->bytes;
    double least = (double)finding->bytes / MINOR_SHARE_DIVISOR / (double)parts->count;
    ARRAY_EACH (part, *parts) {
        double factor = (double)finding->bytes / searched;
        bool stayed = finding->within_run && (double)part->bytes < searched / MINOR_SHARE_DIVISOR &&
                      (factor > 1 || (double)part->bytes < least);
        part->bytes =
            stayed ? larger(part->bytes, 0) : (int64_t)((double)larger(part->bytes, 0) * factor);
        rest -= part->bytes;
    }
    parts->items[0].bytes += rest;
}

// The search may have come while the leak was small. Its proportions hold, but not its counts.
static void scale_to_size(report_finding *finding, const holder_record *keeper) {
    int64_t searched_bytes = keeper->bytes;
    double factor = (double)finding->bytes / (double)larger(searched_bytes, 1);
    if (!finding->within_run || factor < 1.1 || factor > 0x1p30)
        return;
    if (finding->frees_bytes > 0)
        finding->frees_bytes = finding->frees_bytes >= searched_bytes / 2
                                   ? ABSENT
                                   : (int64_t)((double)finding->frees_bytes * factor);
    finding->notes = keeper->types.count ? keeper->types : finding->notes;
}

static void copy_holder(report_finding *finding, sweep *all, const holder_record *keeper) {
    finding->notes = keeper->notes;
    finding->cut = larger(keeper->cut, ABSENT);
    finding->also_held_by = keeper->also_held_by;
    finding->contains = keeper->contains;
    finding->frees_bytes = larger(keeper->frees_bytes, ABSENT);
    finding->gc_helps = keeper->gc_helps;
    finding->inferred_from = *keeper->inferred_from ? keeper->inferred_from : NULL;
    finding->remedies = keeper->remedies;
    finding->advice = keeper->advice;
    if (keeper->remedies.count) // A report of the first release stays as it was.
        scale_contents(finding, all);
    scale_to_size(finding, keeper);
    double pins = (double)keeper->pins / (double)larger(keeper->bytes, 1) * (double)finding->bytes;
    finding->pins_bytes = pins > 0 && pins < 0x1p53 ? (int64_t)pins : 0;
}

static void add_aliases(report_finding *finding, sweep *all, const holder_record *keeper) {
    for (size_t i = 0; keeper && i < keeper->aliases.count; i++) {
        const holder_record *alias = &keeper->aliases.items[i];
        *ARENA_APPEND(all->kept, finding->aliases) =
            (report_alias){holder_key_fingerprint(alias->key, finding->memory), alias->held_by};
    }
}

// Each piece that was large enough to be a finding by itself may have been suppressed as one.
static void add_pieces(report_finding *finding, sweep *all, const cause *subject) {
    finding->gc_helps = cause_is_garbage(subject);
    ARRAY_EACH (piece, subject->pieces) {
        if (exceeds_tolerance(subject->owner, piece->bytes)) {
            *ARENA_APPEND(all->kept, finding->aliases) =
                (report_alias){fingerprint_of(piece), path_of(all, piece)};
            add_aliases(finding, all, piece->keeper);
        }
        *ARENA_APPEND(all->kept, finding->remedies_of_pieces) =
            piece->keeper ? piece->keeper->remedies : (remedy_list){0};
        if (piece->keeper && finding->also_held_by.count < NAMED_PIECES &&
            (subject->by != BY_SHARED_LINE || piece > subject->pieces.items))
            *ARENA_APPEND(all->kept, finding->also_held_by) = piece->keeper->held_by;
    }
}

static void add_holder(report_finding *finding, sweep *all, const cause *subject) {
    finding->fingerprint = fingerprint_of(subject);
    finding->held_by = path_of(all, subject);
    finding->holder = kind_of(subject);
    if (subject->by == BY_HOLDER) {
        copy_holder(finding, all, subject->keeper);
        add_aliases(finding, all, subject->keeper);
        earlier_add_stack_aliases(finding, subject->owner, subject->keeper, subject->slices);
    }
    if (subject->pieces.count)
        add_pieces(finding, all, subject);
    if (subject->by == BY_WORKSPACE)
        *ARENA_APPEND(all->kept, finding->contains) =
            (content){subject->workspace->name, finding->bytes};
}

report_finding holders_describe(sweep *all, const cause *subject, int64_t bytes) {
    const alloc_site *site = stacks_split(subject->owner, subject->main_site);
    report_finding finding = {
        FINDING_WITHOUT_FIGURES,
        .verdict = subject->verdict,
        .bytes = bytes,
        .memory = site->memory,
        .device = site->memory == MEMORY_DEVICE ? site->device : ABSENT,
        .smi = gauge_smi_number(all, site_gauge(subject->owner, subject->main_site)),
        .within_run = cause_rose_within_run(subject),
        .bounded_by = subject->verdict == VERDICT_KEPT ? subject->bounded_by : NULL,
        .allocated_at = site->allocated_at,
        .allocated_inside = site->allocated_inside,
    };
    add_holder(&finding, all, subject);
    return finding;
}

void holders_add_ranks(report_finding *finding, sweep *all, const cause *causes, size_t count) {
    SCOPED ARRAY(report_point) ranks = {0};
    for (const cause *subject = causes; subject < causes + count; subject++)
        if (subject->owner->rank >= 0)
            ARRAY_APPEND(ranks)->at = subject->owner->rank;
    ARRAY_SORT_BY(ranks, at, 1);
    ARRAY_EACH (rank, ranks)
        if (rank == ranks.items || rank[-1].at != rank->at)
            *ARENA_APPEND(all->kept, finding->ranks) = rank->at;
}
