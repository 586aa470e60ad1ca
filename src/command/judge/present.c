#include "judge/present.h"

#include <stdlib.h>

#include "base/hash.h"
#include "judge/causes.h"
#include "judge/holders.h"
#include "judge/stacks.h"

// Bytes of one site under one holder.
typedef struct {
    size_t site;
    const holder_record *keeper; // NULL if no search has seen them.
    int64_t bytes;
} portion;
typedef ARRAY(portion) portion_list;

typedef struct {
    int64_t time_us;
    portion_list portions;
    int64_t in_use[MEMORY_KINDS];
} inventory;

typedef struct {
    process *owner;
    portion_list arriving; // From the search that has yet to end in an answer.
    inventory last;
    inventory before;
    int64_t heard_us;
    const char *problem;
} answers;

struct present {
    sweep *all;
    int64_t asked_us;
    ARRAY(answers) of;
};

present *present_new(sweep *all, int64_t asked_us) {
    present *self = memory_new(1, sizeof *self);
    self->all = all;
    self->asked_us = asked_us;
    return self;
}

static int64_t *bytes_by_site(const process *one, const portion_list *portions) {
    int64_t *sums = memory_new(one->sites.count + 1, sizeof *sums);
    ARRAY_EACH (part, *portions)
        sums[part->site] += part->bytes;
    return sums;
}

// What the last answer found of a site, or else what the job's own searches did.
static portion_list known_holders(const answers *own) {
    process *one = own->owner;
    portion_list known = {0};
    ARRAY_EACH (part, own->last.portions)
        if (part->keeper)
            *ARRAY_APPEND(known) = *part;
    int64_t *answered = bytes_by_site(one, &known);
    for (size_t site = 0; site < one->sites.count; site++)
        ARRAY_EACH (part, one->sites.items[site].holders)
            if (!answered[site] && part->bytes > 0)
                *ARRAY_APPEND(known) =
                    (portion){site,
                              arena_copy(one->kept, &one->holders.items[part->holder], 1,
                                         sizeof(holder_record)),
                              part->bytes};
    free(answered);
    return known;
}

static int most_bytes_first(const void *a, const void *b) {
    return COMPARE(((const portion *)b)->bytes, ((const portion *)a)->bytes);
}

// Without a new search, a site's gain is taken to be its largest holder's, and its loss is shared.
static portion_list estimate(const answers *own) {
    const process *one = own->owner;
    portion_list portions = known_holders(own);
    ARRAY_SORT(portions, most_bytes_first);
    int64_t *found = bytes_by_site(one, &portions);
    ARRAY_EACH (part, portions) {
        int64_t now = larger(0, one->sites.items[part->site].now.bytes);
        if (now < found[part->site]) {
            part->bytes = (int64_t)((double)part->bytes / (double)found[part->site] * (double)now);
        } else {
            part->bytes += now - found[part->site];
            found[part->site] = now;
        }
    }
    for (size_t site = 0; site < one->sites.count; site++)
        if (found[site] <= 0 && one->sites.items[site].now.bytes > 0)
            *ARRAY_APPEND(portions) = (portion){site, NULL, one->sites.items[site].now.bytes};
    free(found);
    return portions;
}

static void add_inventory(answers *own, int64_t time_us, portion_list portions) {
    inventory latest = {time_us, portions, {0}};
    ARRAY_EACH (site, own->owner->sites)
        latest.in_use[site->memory] += site->now.bytes;
    free(own->before.portions.items);
    own->before = own->last;
    own->last = latest;
}

static void take_held(answers *own, const holder_record *told) {
    holder_record *keeper = arena_copy(own->owner->kept, told, 1, sizeof *told);
    keeper->shares = (integer_list){0};
    for (size_t at = 0; at + 3 <= told->shares.count; at += 3) {
        const int64_t *row = told->shares.items + at;
        size_t site = index_map_find(&own->owner->site_by_id, (uint64_t)row[1]);
        if (site != NO_INDEX && row[2] > 0)
            *ARRAY_APPEND(own->arriving) = (portion){site, keeper, row[2]};
    }
}

static void take_answer(answers *own, const answer_record *told) {
    if (!told->searched) {
        free(own->arriving.items);
        own->arriving = estimate(own);
    }
    // No search is given these, as their stacks say what they are.
    for (size_t site = 0; told->searched && site < own->owner->sites.count; site++) {
        const alloc_site *place = &own->owner->sites.items[site];
        if (place->role == ROLE_WORKSPACE && place->now.bytes > 0)
            *ARRAY_APPEND(own->arriving) = (portion){site, NULL, place->now.bytes};
    }
    add_inventory(own, told->time_us, own->arriving);
    own->arriving = (portion_list){0};
    own->problem = told->problem;
}

// A leak may be plain before the job's own search for its holder has come.
static void lend_holders(const answers *own) {
    process *one = own->owner;
    portion_list known = {0};
    ARRAY_EACH (part, own->last.portions)
        if (part->keeper && one->sites.items[part->site].holders.count == 0)
            *ARRAY_APPEND(known) = *part;
    ARRAY_SORT(known, most_bytes_first);
    ARRAY_EACH (part, known) {
        *ARRAY_APPEND(one->sites.items[part->site].holders) =
            (share){one->holders.count, part->bytes, false};
        *ARRAY_APPEND(one->holders) = *part->keeper;
    }
    free(known.items);
}

bool present_take_record(present *self, const record *entry) {
    sweep *all = self->all;
    if (!judge_take_record(all, entry))
        return false;
    if (self->of.count < all->processes.count)
        *ARRAY_APPEND(self->of) =
            (answers){.owner = all->processes.items[all->processes.count - 1], .problem = ""};
    if (self->of.count == 0)
        return true;
    answers *own = &self->of.items[self->of.count - 1];
    if (entry->type == record_type_question)
        own->heard_us = entry->question.time_us;
    else if (entry->type == record_type_answer)
        take_answer(own, &entry->answer);
    else if (entry->type == record_type_held)
        ARRAY_EACH (told, entry->held.holders)
            take_held(own, told);
    if (entry->type == record_type_answer && entry->answer.time_us >= self->asked_us)
        lend_holders(own);
    return true;
}

// What one cause has of one site, now and in the answer before.
typedef struct {
    size_t cause;
    size_t site;
    int64_t bytes[2];
} holding;
enum { NOW, BEFORE };

typedef struct {
    cause_set set;
    index_map holder_by_keeper;
    index_map by_key;
    ARRAY(holding) all;
} comparison;

// Causes point into the process's holders, so all are added before the first cause is made.
static void enrol_keepers(comparison *work, const portion_list *portions) {
    process *one = work->set.owner;
    ARRAY_EACH (part, *portions)
        if (part->keeper && index_map_claim(&work->holder_by_keeper, (uintptr_t)part->keeper,
                                            one->holders.count) == one->holders.count)
            *ARRAY_APPEND(one->holders) = *part->keeper;
}

static void add_portions(comparison *work, const sweep *all, const portion_list *portions,
                         int when) {
    ARRAY_EACH (part, *portions) {
        if (!sweep_counts(all, work->set.owner->sites.items[part->site].memory))
            continue;
        size_t holder = part->keeper
                            ? index_map_find(&work->holder_by_keeper, (uintptr_t)part->keeper)
                            : NO_INDEX;
        if (!causes_is_in_use(work->set.owner, part->site, holder))
            continue;
        const cause *subject = causes_claim(&work->set, part->site, holder);
        size_t index = (size_t)(subject - work->set.causes.items);
        size_t at =
            index_map_claim(&work->by_key, hash_word(subject->key, part->site), work->all.count);
        if (at == work->all.count)
            *ARRAY_APPEND(work->all) = (holding){index, part->site, {0, 0}};
        work->all.items[at].bytes[when] += part->bytes;
    }
}

typedef struct {
    int64_t bytes[2];
    int64_t new_bytes; // The part of bytes[NOW] by which its sites have grown.
    int64_t main_bytes;
} cause_sums;

static cause_sums *sum_causes(comparison *work, const answers *own) {
    cause_sums *sums = memory_new(work->set.causes.count + 1, sizeof *sums);
    int64_t *now = bytes_by_site(own->owner, &own->last.portions);
    int64_t *before = bytes_by_site(own->owner, &own->before.portions);
    ARRAY_EACH (part, work->all) {
        cause_sums *sum = &sums[part->cause];
        sum->bytes[NOW] += part->bytes[NOW];
        sum->bytes[BEFORE] += part->bytes[BEFORE];
        sum->new_bytes +=
            smaller(part->bytes[NOW], larger(0, now[part->site] - before[part->site]));
        if (part->bytes[NOW] > sum->main_bytes) {
            sum->main_bytes = part->bytes[NOW];
            work->set.causes.items[part->cause].main_site = part->site;
        }
    }
    free(now);
    free(before);
    return sums;
}

static report_finding describe(sweep *all, const cause *subject, int64_t bytes) {
    const alloc_site *site = stacks_split(all, subject->owner, subject->main_site);
    report_finding finding = {
        .verdict = cause_is_garbage(subject) ? VERDICT_CYCLE : VERDICT_KEPT,
        .bytes = bytes,
        .memory = site->memory,
        .device = site->memory == MEMORY_DEVICE ? site->device : ABSENT,
        .smi = gauge_smi_number(all, site_gauge(subject->owner, subject->main_site)),
        .bounded_by = subject->keeper && *subject->keeper->bound ? subject->keeper->bound : NULL,
        .allocated_at = site->allocated_at,
        .allocated_inside = site->allocated_inside,
    };
    holders_describe(&finding, all, subject);
    return finding;
}

static int largest_first(const void *a, const void *b) {
    const report_finding *first = &((const present_holder *)a)->holder;
    const report_finding *second = &((const present_holder *)b)->holder;
    return first->bytes != second->bytes ? COMPARE(second->bytes, first->bytes)
                                         : COMPARE(first->fingerprint, second->fingerprint);
}

static void list_holders(present_process *shown, sweep *all, const answers *own) {
    comparison work = {.set.owner = own->owner};
    enrol_keepers(&work, &own->last.portions);
    enrol_keepers(&work, &own->before.portions);
    add_portions(&work, all, &own->last.portions, NOW);
    add_portions(&work, all, &own->before.portions, BEFORE);
    cause_sums *sums = sum_causes(&work, own);
    cause_list causes = causes_finish(&work.set);
    LIST_RESERVE(all->kept, shown->holders, causes.count);
    ARRAY_EACH (subject, causes) {
        const cause_sums *sum = &sums[subject - causes.items];
        // Memory that has only changed hands, or been named for the first time, has not grown.
        int64_t growth = smaller(sum->bytes[NOW] - sum->bytes[BEFORE], sum->new_bytes);
        if (sum->bytes[NOW] > 0)
            LIST_ADD(shown->holders) = (present_holder){
                .holder = describe(all, subject, sum->bytes[NOW]),
                .growth = shown->before_us ? larger(0, growth) : 0,
                .gathers =
                    subject->keeper && (subject->keeper->collection || subject->keeper->graph),
            };
        causes_free(subject);
    }
    ARRAY_SORT(shown->holders, largest_first);
    free(sums);
    free(causes.items);
    free(work.all.items);
    index_map_free(&work.by_key);
    index_map_free(&work.holder_by_keeper);
}

static present_process describe_process(sweep *all, const answers *own) {
    const process *one = own->owner;
    present_process shown = {
        .pid = one->header.pid,
        .command = one->header.command,
        .rank = one->rank >= 0 ? one->rank : ABSENT,
        .time_us = own->last.time_us,
        .before_us = own->before.time_us,
        .problem = own->problem,
        .memory = all->used_gpu ? MEMORY_DEVICE : MEMORY_CPU,
    };
    shown.bytes = own->last.in_use[shown.memory];
    list_holders(&shown, all, own);
    return shown;
}

present_list present_finish(present *self) {
    present_list list = {0};
    LIST_RESERVE(self->all->kept, list, self->of.count);
    ARRAY_EACH (own, self->of) {
        int64_t latest_us = larger(own->heard_us, own->owner->latest_us);
        if (own->last.time_us < self->asked_us && own->last.time_us < latest_us) {
            add_inventory(own, latest_us, estimate(own));
            own->problem = "";
        }
        LIST_ADD(list) = describe_process(self->all, own);
        free(own->arriving.items);
        free(own->last.portions.items);
        free(own->before.portions.items);
    }
    free(self->of.items);
    free(self);
    return list;
}
