#include "runs/progress.h"

#include "agent_interface.h"
#include "base/numbers.h"
#include "journal/writer.h"
#include "runs/state.h"
#include "stack/backward.h"
#include "support/per_process.h"
#include "support/settings.h"

// A site repeats once it has allocated in this many steps or passes, or after FEWEST_CALLS. A
// layer's site is reached many times in one pass, but not this many.
enum { FEWEST_STAGES = 4, MORE_THAN_ONE_CALL = 256, FEWEST_HIGHS = 4 };

// A site that grows is searched at once. It is searched again at so many times the size, when its
// holder stands out from the step's variables, and so on while it has few blocks, since another
// holder may take over. Also once more if it falls back and grows anew: what falls may be garbage.
enum { CONFIRMING_FACTOR = 8, MOST_SEARCHES = 3, MOST_FALLS = 2, FEW_BLOCKS = 4096 };

PER_PROCESS process_progress progress;

// For each total, the sites with the least hashes.
static PER_PROCESS const site *busy[MOST_GAUGES][BUSY_SITES];

static void note_busy(const site *place) {
    const site **least = busy[gauge_index(place->kind.memory, place->kind.device)];
    for (int i = 0; place && i < BUSY_SITES && least[i] != place; i++) {
        if (least[i] && least[i]->node.hash < place->node.hash)
            continue;
        const site *displaced = least[i];
        least[i] = place;
        place = displaced;
    }
}

size_t progress_take_busy(memory_kind memory, int device, int64_t sites[BUSY_SITES]) {
    const site **least = busy[gauge_index(memory, device)];
    size_t count = 0;
    for (; count < BUSY_SITES && least[count]; count++) {
        sites[count] = least[count]->id;
        least[count] = NULL;
    }
    return count;
}

static void count_allocations(site *place, int64_t count) {
    site_progress *own = &place->progress;
    own->allocations += count;
    note_busy(place);
    if (place->opens_call) {
        int64_t calls = larger(own->allocations - place->call->times, 0);
        place->call->times += calls;
        progress.passes += place->origin == ORIGIN_FORWARD ? calls : 0;
    }
    int64_t stage = backward_count() + (place->origin == ORIGIN_FORWARD ? 0 : progress.passes);
    own->stages += stage != own->last_stage;
    own->last_stage = stage;

    int64_t calls = place->call ? place->call->times : own->allocations;
    own->repeats |= own->stages >= FEWEST_STAGES ||
                    (place->origin != ORIGIN_BATCH &&
                     (calls >= FEWEST_CALLS || own->allocations >= MORE_THAN_ONE_CALL));
    progress.repeats |= own->repeats;
    progress.model_repeats |= own->repeats && site_uses_model(place->id);
}

static void note_change(site *place, const change *delta) {
    site_progress *own = &place->progress;
    if (own->journal != journal_generation())
        *own = (site_progress){.journal = journal_generation()};
    if (delta->allocations)
        count_allocations(place, delta->allocations);
    own->live += delta->bytes;
}

// Differs each time that the program has come to the site anew.
static int64_t visit_of(const site *place) {
    return place->call                     ? place->call->times + place->progress.stages
           : place->origin == ORIGIN_BATCH ? place->progress.stages
                                           : place->progress.allocations;
}

static bool is_explained(const site_progress *own) {
    if (own->searched_high == 0 && own->searches < MOST_SEARCHES && own->falls < MOST_FALLS)
        return false;
    int64_t seen = own->searched_high ? own->searched_high : own->searched_most;
    bool has_many = own->high / TALLY_SIZE_UNIT / FEW_BLOCKS > own->largest;
    return (own->searches > 1 && has_many) || own->high / CONFIRMING_FACTOR < seen;
}

bool progress_is_trifle(const site *place) {
    return place->progress.high < trifle_of(settings.tolerance);
}

void progress_note_search(site *place) {
    site_progress *own = &place->progress;
    if (is_explained(own) && own->searched_high)
        return;
    own->searches += !progress_is_trifle(place);
    own->searched_high = larger(own->high, 1);
    own->searched_most = larger(own->searched_most, own->searched_high);
}

static void note_level(site *place) {
    site_progress *own = &place->progress;
    if (own->live < own->high / 2) {
        own->high = own->live;
        own->highs = 0;
        own->falls += own->searched_high > 0;
        own->searched_high = 0;
        own->searched = 0;
    }
    if (own->live <= own->high)
        return;
    own->highs += visit_of(place) != own->visit_at_high;
    own->visit_at_high = visit_of(place);
    // By the earlier high, since the new one may hold this step's temporaries.
    if (own->repeats && own->highs >= FEWEST_HIGHS && !role_is(place->kind.role, SELF_EXPLAINED) &&
        (place->kind.memory == MEMORY_CPU) == (state_counted_side() == SIDE_CPU))
        *(is_explained(own) ? &progress.growing_explained : &progress.growing_unexplained) +=
            own->high;
    own->high = own->live;
}

// A site has a slot for each run, and its level is known only once all have been added.
void progress_update(const tally *sums) {
    progress.growing_explained = progress.growing_unexplained = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (const change *slot = sums->slots; slot < sums->slots + sums->capacity; slot++) {
            if (!slot->site || role_is(site_at(slot->site)->kind.role, POOL_BACKING))
                continue;
            if (pass == 0)
                note_change(site_at(slot->site), slot);
            else
                note_level(site_at(slot->site));
        }
    }
}

bool progress_was_enlarged(const change *delta) {
    site_progress *own = &site_at(delta->site)->progress;
    bool enlarged = own->largest && delta->largest > own->largest;
    own->largest = (uint32_t)larger(own->largest, delta->largest);
    return enlarged;
}

bool progress_may_be_growing(const site *place) {
    return place->progress.highs >= FEWEST_HIGHS - 1;
}
