#include "judge/bounds.h"

int64_t bounds_capacity(const process *one, const gauge *total) {
    if (total - one->gauges.items < MEMORY_DEVICE)
        return one->header.host_memory;
    int64_t capacity = larger(0, total->total - total->outside);
    return total->limit > 0 ? smaller(capacity, total->limit) : capacity;
}

// The limit is on their number, and large plans would fill any GPU first.
static const char *bound_of_plans(const cause *subject) {
    enum { MODEST_DIVISOR = 16 };
    const gauge *total = site_gauge(subject->owner, subject->main_site);
    const caches_record *cache = &total->caches;
    int64_t each = subject->bytes / larger(cache->plans, 1);
    bool is_modest =
        cache->plans > 0 && cache->most_plans <= total->total / MODEST_DIVISOR / larger(each, 1);
    return is_modest ? "the size of PyTorch's cache of cuFFT plans" : NULL;
}

const char *bounds_declared(const cause *subject) {
    if (subject->by == BY_WORKSPACE && subject->workspace->holder == HOLDER_PLAN_CACHE)
        return bound_of_plans(subject);
    const holder_record *keeper = subject->by == BY_HOLDER ? subject->keeper : NULL;
    if (!keeper || !*keeper->bound)
        return NULL;
    // A few tensors can keep a graph of any length.
    if (keeper->graph && subject->trend.kind == TREND_RISING &&
        subject->bytes / 2 > keeper->bound_bytes)
        return NULL;
    const gauge *total = site_gauge(subject->owner, subject->main_site);
    size_t count = total->checkpoints.count;
    int64_t peak = count ? total->checkpoints.items[count - 1].peak : 0;
    int64_t capacity = bounds_capacity(subject->owner, total);
    int64_t still_to_come = keeper->bound_bytes - subject->bytes;
    return still_to_come <= 0 || !capacity || peak + still_to_come <= capacity ? keeper->bound
                                                                               : NULL;
}

static bool is_own_site(const cause *subject, size_t site) {
    ARRAY_EACH (own, subject->sites)
        if (own->site == site)
            return true;
    ARRAY_EACH (cut, subject->slices)
        if (cut->site == site)
            return true;
    return false;
}

// As a share of the largest request by half-time, or of the first that is known.
static double enlargement(const alloc_site *site, int64_t half_time) {
    const trend_point *then = site->sizes.items;
    const trend_point *now = then + site->sizes.count - 1;
    while (then < now && then[1].at <= half_time)
        then++;
    return (double)now->bytes / (double)larger(then->bytes, 1) - 1;
}

static int64_t largest_request(const alloc_site *site) {
    return site->sizes.count ? site->sizes.items[site->sizes.count - 1].bytes : 0;
}

// An output's graph keeps the pass's small inputs too, and those do show the size of the work.
static bool is_its_bulk(const cause *subject, size_t site) {
    enum { MINOR_DIVISOR = 4 };
    const alloc_site *place = &subject->owner->sites.items[site];
    bool is_minor = subject->by == BY_HOLDER && !subject->keeper->collection &&
                    largest_request(place) < largest_request(cause_site(subject)) / MINOR_DIVISOR;
    return !is_minor && is_own_site(subject, site);
}

// Where there is a model, only its passes are the work. What is computed from a gathered result
// grows with that result, and excuses nothing; nor does the allocator's reserve for it.
static bool work_grew(const cause *subject, double relative_growth) {
    const process *one = subject->owner;
    const gauge *total = site_gauge(one, subject->main_site);
    if (total->checkpoints.count == 0)
        return false;
    const checkpoint *last = &total->checkpoints.items[total->checkpoints.count - 1];
    for (size_t index = 0; index < one->sites.count; index++) {
        const alloc_site *site = &one->sites.items[index];
        if (site->sizes.count >= 2 && site->role != ROLE_RESERVE && site->part != BOOKS_HELD &&
            site_gauge(one, index) == total &&
            (site->origin == ORIGIN_FORWARD || last->passes == 0) &&
            enlargement(site, last->work / 2) >= relative_growth / 4 &&
            !is_its_bulk(subject, index))
            return true;
    }
    return false;
}

const char *bounds_of_work(const cause *subject, manner_of_growth manner) {
    static const char kv_cache[] = "a KV cache, which is as long as the text being generated";
    static const char work[] = "the size of the work in hand, which has grown as well";
    holder_record keeper = subject->by == BY_HOLDER ? *subject->keeper : (holder_record){0};
    // Such a cache has blocks of each size apart, so larger work leaves the smaller ones idle.
    const alloc_site *site = cause_site(subject);
    if (site->role == ROLE_SLOT && site->sizes.count > 2)
        return work;
    if (!manner.accumulates && keeper.model)
        return "one model at a time";
    if (!manner.accumulates && keeper.kv_cache)
        return kv_cache;
    // A cache may also be a list with an item for each token. Then each pass reads all of it.
    bool may_be_cache =
        !keeper.graph && !manner.while_training && (keeper.kv_cache || manner.was_let_go);
    if ((!manner.accumulates || may_be_cache) && work_grew(subject, manner.relative_growth))
        return keeper.kv_cache ? kv_cache : work;
    return NULL;
}
