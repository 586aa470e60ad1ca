#include "judge/replay/searches.h"

#include "base/hash.h"
#include "judge/thresholds.h"

// Past this many, a site's holders in one search are too small to matter singly.
enum { MOST_HOLDERS = 256 };

size_t searches_describe_holder(process *one, const holder_record *told) {
    uint64_t key =
        hash_text(HASH_SEED + told->garbage + 2 * (uint64_t)told->unexplained, told->key);
    size_t index = index_map_claim(&one->holder_by_key, key, one->holders.count);
    if (index == one->holders.count)
        ARENA_APPEND(one->kept, one->holders)->bytes = INT64_MIN;
    holder_record *known = &one->holders.items[index];
    if (told->bytes < known->bytes)
        return index;
    // A limit on the number of items says nothing of items that grow themselves, as graphs may.
    bool has_same_items = told->items > 0 && known->items >= (told->graph ? 1 : told->items);
    int64_t bound_bytes = has_same_items ? known->bound_bytes : told->bound_bytes;
    *known = *told;
    known->shares = (integer_list){0};
    known->bound_bytes = bound_bytes;
    return index;
}

DEFINE_ORDER(by_site_then_holder, share, COMPARE(a->site, b->site) ?: COMPARE(a->holder, b->holder))
DEFINE_ORDER(by_site_then_size, share,
             COMPARE(a->site, b->site) ?: COMPARE(b->bytes, a->bytes) ?: by_site_then_holder(a, b))

// A holder has a row for each run that it has memory from.
static holdings take_sorted(const process *one, holdings *rows, int64_t time_us) {
    holdings sorted = {.time_us = time_us};
    ARRAY_SORT(rows->shares, by_site_then_holder);
    ARRAY_EACH (row, rows->shares) {
        if (row == rows->shares.items || by_site_then_holder(row, row - 1) != 0)
            *ARENA_APPEND(one->kept, sorted.shares) =
                (share){.site = row->site, .holder = row->holder};
        sorted.shares.items[sorted.shares.count - 1].bytes += row->bytes;
        sorted.bytes += row->bytes;
    }
    ARRAY_SORT(sorted.shares, by_site_then_size);
    rows->shares.count = 0;
    return sorted;
}

// Those of the site that `*next` is the first of. It is moved past them.
static holdings next_site(const holdings *all, size_t *next) {
    holdings own = {all->time_us, {all->shares.items + *next, 0}, 0};
    for (; *next < all->shares.count && all->shares.items[*next].site == own.shares.items->site;
         ++*next, own.shares.count++)
        own.bytes += all->shares.items[*next].bytes;
    return own;
}

static void adopt(const process *one, alloc_site *place, holdings own) {
    place->searched.shares.count = 0;
    for (size_t i = 0; i < own.shares.count && i < MOST_HOLDERS; i++)
        *ARENA_APPEND(one->kept, place->searched.shares) = own.shares.items[i];
    place->searched.bytes = own.bytes;
    place->searched.time_us = own.time_us;
    place->searched_level = place->levels.count;
}

static int64_t bytes_of(share_list found, size_t holder) {
    ARRAY_EACH (part, found)
        if (part->holder == holder)
            return part->bytes;
    return 0;
}

// A jitted step makes a trial's state and the weights that are kept from it at one site. The search
// that finds the most there then comes within a trial, and a later one shows which of them grew.
static bool adopt_grown_collection(const process *one, alloc_site *place, holdings own) {
    share_list earlier = place->searched.shares;
    const share *top = own.shares.items;
    const holder_record *keeper = &one->holders.items[top->holder];
    if (!keeper->collection || keeper->garbage || bytes_of(earlier, top->holder) == 0 ||
        top->bytes <= earlier.items->bytes)
        return false;
    SCOPED share_list gone = {0};
    int64_t gone_bytes = 0;
    ARRAY_EACH (part, earlier) {
        if (bytes_of(own.shares, part->holder) == 0) {
            *ARRAY_APPEND(gone) = (share){part->site, part->holder, part->bytes, .has_gone = true};
            gone_bytes += part->bytes;
        }
    }
    // One search says what a variable has in each trial, but not how long another list gets.
    if (!gone.count || gone_bytes < top->bytes / MINOR_SHARE_DIVISOR ||
        one->holders.items[gone.items->holder].collection)
        return false;
    own.bytes = larger(own.bytes, place->searched.bytes);
    adopt(one, place, own);
    for (size_t i = 0; i < gone.count && place->searched.shares.count < MOST_HOLDERS; i++)
        *ARENA_APPEND(one->kept, place->searched.shares) = gone.items[i];
    return true;
}

static bool is_growing(const process *one, size_t site) {
    const alloc_site *place = &one->sites.items[site];
    size_t now = site_gauge(one, site)->checkpoints.count;
    const site_level *levels = place->levels.items;
    for (size_t i = place->levels.count; i-- > 1 && levels[i].checkpoint + RECENT_MOMENTS >= now;)
        if (levels[i].bytes > levels[i - 1].bytes)
            return true;
    return false;
}

// Garbage says why a site grew only if it was found while that went on. Otherwise it is what became
// of the holder afterwards, as are blocks that have gone back to their cache.
void searches_add_found(process *one, share row) {
    const holder_record *keeper = &one->holders.items[row.holder];
    const alloc_site *place = &one->sites.items[row.site];
    bool is_known = place->searched.shares.count > 0;
    if (keeper->garbage ? is_growing(one, row.site) && (!is_known || one->search.in_mid_run)
                        : !(is_known && keeper->unexplained && role_is(place->role, MAYBE_IDLE)))
        *ARENA_APPEND(one->kept, one->found.shares) = row;
}

// The garbage that one of several runs has left is judged at the ends of runs alone.
void searches_end(process *one) {
    size_t kept = 0;
    ARRAY_EACH (row, one->found.shares)
        if (!row->carried_as_garbage || process_run_count(one) == 1)
            one->found.shares.items[kept++] = *row;
    one->found.shares.count = kept;
    holdings found = take_sorted(one, &one->found, one->found.time_us);
    for (size_t next = 0; next < found.shares.count;) {
        holdings own = next_site(&found, &next);
        alloc_site *place = &one->sites.items[own.shares.items->site];
        // What another thread is still computing has no holder yet, and will join the rest.
        share *top = own.shares.items;
        bool is_second = own.shares.count > 1 && one->holders.items[top[1].holder].unexplained;
        if (one->search.in_mid_run && own.shares.count > 1 && top[1].bytes >= top->bytes / 2 &&
            one->holders.items[top[is_second].holder].unexplained) {
            own.bytes -= top[is_second].bytes;
            top[1] = top[!is_second];
            own.shares = (share_list){top + 1, own.shares.count - 1};
        }
        if (!adopt_grown_collection(one, place, own) && own.bytes >= place->searched.bytes)
            adopt(one, place, own);
    }
}

holdings searches_take_arrived(process *one, int64_t time_us) {
    // No search is given these, as their stacks say what they are.
    ARRAY_EACH (place, one->sites)
        if (role_is(place->role, SELF_EXPLAINED) && place->now.bytes > 0)
            *ARENA_APPEND(one->kept, one->arriving.shares) =
                (share){(size_t)(place - one->sites.items), NO_INDEX, .bytes = place->now.bytes};
    return take_sorted(one, &one->arriving, time_us);
}

// A search may have come early, when the variable of the current step still had a fair share. So
// only the largest holder gains and loses, with any other collection that is not much smaller.
static bool follows_site(const process *one, share_list found, const share *next) {
    if (next == found.items || next->holder == NO_INDEX || found.items->holder == NO_INDEX)
        return next == found.items;
    const holder_record *keeper = &one->holders.items[next->holder];
    bool is_garbage = one->holders.items[found.items->holder].garbage;
    if (keeper->held_by.count > 1 && keeper->held_by.items[1].kind == STEP_TEMPORARY)
        return false; // The arguments of another thread's torch.cat, say.
    return (is_garbage ? keeper->garbage : keeper->collection || keeper->garbage) &&
           next->bytes >= found.items->bytes / MINOR_SHARE_DIVISOR;
}

int64_t searches_share(const process *one, share_list found, int64_t bytes, int64_t lasting,
                       int64_t *parts) {
    size_t first_gone = 0;
    int64_t searched = 0;
    while (first_gone < found.count && !found.items[first_gone].has_gone)
        searched += found.items[first_gone++].bytes;
    for (size_t i = found.count; i-- > first_gone;) {
        // What is above the level that the later search found was not the collection's.
        int64_t most = larger(found.items[i].bytes, i == first_gone ? bytes - searched : 0);
        bytes -= parts[i] = larger(0, smaller(most, bytes - lasting));
    }
    lasting = bytes;
    double following = 0;
    for (size_t i = 0; i < first_gone; i++) {
        bool follows = follows_site(one, found, &found.items[i]);
        following += follows ? (double)larger(found.items[i].bytes, 1) : 0;
        bytes -= parts[i] = follows ? 0 : larger(0, smaller(found.items[i].bytes, bytes));
    }
    int64_t shared = bytes = larger(bytes, 0) % (INT64_C(1) << 53);
    for (size_t i = 1; i < first_gone; i++)
        if (follows_site(one, found, &found.items[i]))
            bytes -= parts[i] =
                (int64_t)((double)shared * (double)larger(found.items[i].bytes, 1) / following);
    parts[0] = bytes;
    return lasting;
}

holdings searches_estimate(const process *one, int64_t time_us) {
    holdings rows = {0};
    const holdings *answer = one->answers;
    for (size_t site = 0, next = 0; site < one->sites.count; site++) {
        const alloc_site *place = &one->sites.items[site];
        share unseen = {.site = site, .holder = NO_INDEX};
        share_list found = place->searched.shares;
        if (next < answer->shares.count && answer->shares.items[next].site == site) {
            share_list answered = next_site(answer, &next).shares;
            found = answered.items->holder == NO_INDEX ? found : answered;
        }
        found = found.count ? found : (share_list){&unseen, 1};
        SCOPED int64_t *parts = memory_new(found.count, sizeof *parts);
        searches_share(one, found, place->now.bytes, place->now.bytes, parts);
        for (size_t i = 0; i < found.count; i++)
            if (parts[i] > 0)
                *ARENA_APPEND(one->kept, rows.shares) =
                    (share){site, found.items[i].holder, .bytes = parts[i]};
    }
    return take_sorted(one, &rows, time_us);
}

void searches_add_answer(process *one, holdings given) {
    one->answers[1] = one->answers[0];
    one->answers[0] = given;
    // A leak may be plain to `gpuleak why` before the job's own search for its holder has come.
    bool is_asked = one->settings->asked_us && given.time_us >= one->settings->asked_us;
    for (size_t next = 0; is_asked && next < given.shares.count;) {
        holdings own = next_site(&given, &next);
        alloc_site *place = &one->sites.items[own.shares.items->site];
        if (place->searched.shares.count == 0)
            adopt(one, place, own);
    }
}
