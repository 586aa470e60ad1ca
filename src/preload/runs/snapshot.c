#include "runs/snapshot.h"

#include <stdlib.h>

#include "journal/writer.h"
#include "ledger/ledger.h"
#include "ledger/tally.h"
#include "runs/progress.h"
#include "support/per_process.h"

enum { CHANGES_PER_RECORD = 1024 }; // Far below the longest line.

PER_PROCESS snapshot_totals totals;

static PER_PROCESS bool reported_kinds[MEMORY_KINDS];

static void describe_frame(site_frame *place) {
    if (place->journal == journal_generation())
        return;
    place->journal = journal_generation();
    int64_t at = (int64_t)place->place;
    journal_put(place->native ? RECORD(frame, .id = place->id, .module = place->file,
                                       .build_id = place->name, .offset = at)
                              : RECORD(frame, .id = place->id, .file = place->file,
                                       .function = place->name, .line = at));
}

void snapshot_describe_site(site *place) {
    if (place->journal == journal_generation())
        return;
    place->journal = journal_generation();
    place->explained_in_run = 0; // It may be left from a parent process.
    static int64_t frames[SITE_MOST_FRAMES];
    for (size_t i = 0; i < place->depth; i++) {
        describe_frame(place->frames[i]);
        frames[i] = place->frames[i]->id;
    }
    journal_put(RECORD(site, .id = place->id, .memory = memory_name(place->kind.memory),
                       .role = role_name(place->kind.role), .device = place->kind.device,
                       .frames = {frames, place->depth}, .origin = origin_name(place->origin),
                       .may_pile_up = kind_may_pile_up(place->kind)));
}

static void add_to_totals(change delta) {
    const site *place = site_at(delta.site);
    memory_role role = place->kind.role;
    if (role_is(role, HANDED_OUT))
        totals.handed_out[place->kind.allocator]
                         [gauge_index(place->kind.memory, place->kind.device)] += delta.bytes;
    run *owner = role_is(role, POOL_BACKING) ? NULL : state_run(delta.run);
    if (!owner)
        return;

    side where = place->kind.memory == MEMORY_CPU ? SIDE_CPU : SIDE_GPU;
    if (!role_is(role, MAYBE_IDLE)) {
        owner->live_bytes[where] += delta.bytes;
        owner->live_count[where] += delta.count;
        totals.ended_bytes[where] += owner->phase >= RUN_ENDED ? delta.bytes : 0;
    }
    if (role_is(role, SELF_EXPLAINED))
        return;
    bool explained = place->explained_in_run && delta.run >= place->explained_in_run;
    *(explained ? &owner->explained_bytes : &owner->unexplained_bytes) += delta.bytes;
    if (owner->phase == RUN_ENDED)
        *(explained ? &totals.unsearched_explained : &totals.unsearched_unexplained) += delta.bytes;
}

void snapshot_count_ended(const run *ended) {
    for (side where = 0; where < SIDES; where++)
        totals.ended_bytes[where] += ended->live_bytes[where];
    totals.unsearched_explained += ended->explained_bytes;
    totals.unsearched_unexplained += ended->unexplained_bytes;
}

static void put_new_kinds(void) {
    for (memory_kind memory = 0; memory < MEMORY_KINDS; memory++) {
        if (ledger_has_seen(memory) && !reported_kinds[memory]) {
            reported_kinds[memory] = true;
            journal_put(RECORD(seen, .memory = memory_name(memory)));
        }
    }
}

static bool is_change(const change *slot) {
    return slot->count || slot->bytes;
}

static void put_changes(const tally *sums) {
    static int64_t rows[CHANGES_PER_RECORD][4];
    for (size_t next = 0; next < sums->capacity;) {
        size_t count = 0;
        for (; next < sums->capacity && count < CHANGES_PER_RECORD; next++) {
            const change *slot = &sums->slots[next];
            if (!is_change(slot))
                continue;
            snapshot_describe_site(site_at(slot->site));
            int64_t row[] = {slot->run, slot->site, slot->count, slot->bytes};
            memcpy(rows[count++], row, sizeof row);
        }
        if (count)
            journal_put(RECORD(changes, .values = {(int64_t *)rows, count * 4}));
    }
}

// The judge hears that a site repeats only once it has had live memory, as most never do.
static void put_progress(const tally *sums) {
    static int64_t repeating[CHANGES_PER_RECORD];
    static int64_t enlarged[CHANGES_PER_RECORD][2];
    for (size_t next = 0; next < sums->capacity;) {
        progress_record news = {{repeating, 0}, {(int64_t *)enlarged, 0}};
        for (size_t taken = 0; next < sums->capacity && taken < CHANGES_PER_RECORD; next++) {
            const change *slot = &sums->slots[next];
            site *place = slot->site ? site_at(slot->site) : NULL;
            if (!place)
                continue;
            taken++;
            if (progress_was_enlarged(slot)) {
                snapshot_describe_site(place);
                enlarged[news.enlarged.count / 2][0] = slot->site;
                enlarged[news.enlarged.count / 2][1] = (int64_t)slot->largest * TALLY_SIZE_UNIT;
                news.enlarged.count += 2;
            }
            site_progress *own = &place->progress;
            if (own->repeats && !own->repeats_in_journal &&
                place->journal == journal_generation()) {
                own->repeats_in_journal = true;
                repeating[news.repeating.count++] = slot->site;
            }
        }
        if (news.repeating.count || news.enlarged.count)
            journal_put(&(record){.type = record_type_progress, .progress = news});
    }
}

bool snapshot_take(void) {
    bool writable = journal_open();
    tally *sums = tally_take();
    if (writable)
        put_new_kinds();
    if (!sums)
        return writable;
    if (writable)
        put_changes(sums);
    for (size_t i = 0; i < sums->capacity; i++)
        if (is_change(&sums->slots[i]))
            add_to_totals(sums->slots[i]);
    progress_update(sums);
    if (writable)
        put_progress(sums);
    free(sums);
    return writable;
}
