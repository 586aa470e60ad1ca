#include "judge/levels.h"

#include <stdlib.h>

// Past this many, a site's holders in one search are too small to matter singly.
enum { MOST_HOLDERS = 256 };

void levels_change(process *one, size_t site, int64_t count, int64_t bytes) {
    alloc_site *place = &one->sites.items[site];
    gauge *total = site_gauge(one, site);
    *(place->role == ROLE_RESERVE ? &total->reserve : &total->live) += bytes;
    if (place->role == ROLE_RESERVE)
        return;
    total->in_use[place->part] += bytes;
    total->pooled += place->role == ROLE_BLOCK ? 0 : bytes;
    place->now.count += count;
    place->now.bytes += bytes;
    if (!place->has_changed)
        *ARRAY_APPEND(total->changed) = site;
    place->has_changed = true;
}

static checkpoint last_checkpoint(const gauge *total) {
    size_t count = total->checkpoints.count;
    return count ? total->checkpoints.items[count - 1] : (checkpoint){0};
}

void levels_enlarge(process *one, size_t site, int64_t size) {
    *ARRAY_APPEND(one->sites.items[site].sizes) =
        (trend_point){last_checkpoint(site_gauge(one, site)).work, size};
}

bool levels_add_checkpoint(process *one, gauge *total, const checkpoint_record *told) {
    checkpoint last = last_checkpoint(total);
    if (told->steps < last.steps || told->passes < last.passes)
        return false;
    ARRAY_EACH (site, total->changed) {
        alloc_site *place = &one->sites.items[*site];
        place->now.checkpoint = total->checkpoints.count;
        *ARRAY_APPEND(place->levels) = place->now;
        place->has_changed = false;
    }
    total->changed.count = 0;
    // The clock may be set back, and threads may overwrite each other's count of the work.
    *ARRAY_APPEND(total->checkpoints) = (checkpoint){
        .time_us = larger(told->time_us, last.time_us),
        .work = larger(told->work, last.work + 1),
        .steps = told->steps,
        .passes = told->passes,
        .replays = larger(told->replays, last.replays),
        .floor = told->floor,
        .peak = told->peak,
        .taken = total->live + larger(0, total->reserve - total->pooled),
        .runs_begun = process_run_count(one),
    };
    one->repeats |= told->repeats;
    one->latest_us = larger(one->latest_us, told->time_us);
    return true;
}

void levels_add_share(process *one, size_t site, share part) {
    share_list *found = &one->sites.items[site].found;
    if (found->count == 0)
        *ARRAY_APPEND(one->found_sites) = site;
    // A holder's rows come together.
    if (found->count && found->items[found->count - 1].holder == part.holder)
        found->items[found->count - 1].bytes += part.bytes;
    else if (found->count < MOST_HOLDERS)
        *ARRAY_APPEND(*found) = part;
}

static int64_t sum_of(const share_list *shares) {
    int64_t bytes = 0;
    ARRAY_EACH (part, *shares)
        bytes += part->bytes;
    return bytes;
}

static int most_bytes_first(const void *a, const void *b) {
    return COMPARE(((const share *)b)->bytes, ((const share *)a)->bytes);
}

// A collection that was seen gathering is the cause, even if its owner has since become garbage, or
// has given its blocks back to their cache.
static bool is_aftermath(const process *one, const alloc_site *place) {
    if (place->holders.count == 0 || place->found.count == 0)
        return false;
    const holder_record *before = &one->holders.items[place->holders.items->holder];
    const holder_record *after = &one->holders.items[place->found.items->holder];
    return before->collection && !before->garbage &&
           (after->garbage || (after->unexplained && place->role == ROLE_SLOT));
}

void levels_end_search(process *one) {
    ARRAY_EACH (site, one->found_sites) {
        alloc_site *place = &one->sites.items[*site];
        ARRAY_SORT(place->found, most_bytes_first);
        if (sum_of(&place->found) >= sum_of(&place->holders) && !is_aftermath(one, place)) {
            share_list earlier = place->holders;
            place->holders = place->found;
            place->found = earlier;
        }
        free(place->found.items);
        place->found = (share_list){0};
    }
    one->found_sites.count = 0;
}
