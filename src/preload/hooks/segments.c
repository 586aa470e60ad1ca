#include "hooks/segments.h"

#include <pthread.h>
#include <stdlib.h>

#include "driver/graph_pools.h"
#include "hooks/c10_symbols.h"
#include "hooks/record.h"
#include "runs/devices.h"
#include "stack/pools.h"
#include "support/loaded.h"
#include "support/per_process.h"

// The allocator has a handful of calls to the driver. Any beyond these are believed.
enum { MOST_CALLERS = 16 };

typedef struct {
    const site_frame *frame;
    bool reports;
    // The allocator has a lock for each device, so only on one device do its requests take turns.
    bool has_asked[MOST_DEVICES];
    uint64_t first_block[MOST_DEVICES]; // While it is live, and still counts as reserve.
} caller;

THREAD_LOCAL bool segments_awaits_report;

static PER_PROCESS pthread_mutex_t lock; // Its holder waits for nothing.
static PER_PROCESS caller *callers[MOST_CALLERS];

static const site_frame *frame_in_cache(const site *place) {
    return pools_caller_in(CACHE_LIBRARY, place->frames, place->depth);
}

// Under the lock. NULL unless PyTorch's allocator itself asked for the block.
static caller *caller_of(const site *place) {
    const site_frame *frame = frame_in_cache(place);
    for (size_t i = 0; frame && i < MOST_CALLERS; i++) {
        if (!callers[i] && (callers[i] = calloc(1, sizeof(caller))))
            callers[i]->frame = frame;
        if (callers[i] && callers[i]->frame == frame)
            return callers[i];
    }
    return NULL;
}

static bool take_from_reserve(uint64_t address, table_value *block) {
    return record_take_to_recast(address, POOL_BACKING, ROLE_BLOCK, block);
}

// A release whose reports are not hooked must not have its whole cache accused.
static bool hears_reports(void) {
    static atomic_bool is_known;
    if (!is_known && loaded_find_function(REPORT_USAGE).address)
        is_known = true;
    return is_known;
}

// Whether this request shows that its caller's blocks are no cache.
static bool is_unreported(const site *place, uint64_t address) {
    int device = place->kind.device;
    if (!frame_in_cache(place) || !hears_reports())
        return false;
    pthread_mutex_lock(&lock);
    caller *asker = caller_of(place);
    segments_awaits_report = asker && !asker->reports;
    bool is_repeated = segments_awaits_report && asker->has_asked[device];
    if (segments_awaits_report) {
        uint64_t first = asker->first_block[device];
        table_value block;
        if (first && take_from_reserve(first, &block))
            ledger_add(LAYER_BLOCKS, first, block);
        asker->first_block[device] = is_repeated ? 0 : address;
        asker->has_asked[device] = true;
    }
    pthread_mutex_unlock(&lock);
    return is_repeated;
}

void segments_note(ledger_layer layer, uint64_t key) {
    table_value block;
    if (!key || !table_find(ledger_table(layer), key, &block))
        return;
    const site *place = site_at(block.site);
    if (!role_is(place->kind.role, POOL_BACKING) || place->kind.memory != MEMORY_DEVICE)
        return;
    if (layer == LAYER_HANDLES && frame_in_cache(place))
        devices_note_expandable_segment();
    // An expandable segment takes many handles for one report.
    if (layer == LAYER_BLOCKS && is_unreported(place, key) && take_from_reserve(key, &block)) {
        record_allocation_at(layer, key, block.size, block.site);
        ledger_move(layer, key, block.run); // Which autograd's thread may have borrowed.
    } else {
        graph_pools_note_segment(layer, key, block);
    }
}

void segments_note_free(uint64_t address) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < MOST_CALLERS && callers[i]; i++)
        for (int device = 0; device < MOST_DEVICES; device++)
            if (callers[i]->first_block[device] == address)
                callers[i]->first_block[device] = 0;
    pthread_mutex_unlock(&lock);
}

void segments_confirm(uint64_t address) {
    segments_awaits_report = false;
    table_value block;
    if (!address || !table_find(ledger_table(LAYER_BLOCKS), address, &block))
        return;
    pthread_mutex_lock(&lock);
    caller *asker = caller_of(site_at(block.site));
    if (asker)
        asker->reports = true;
    pthread_mutex_unlock(&lock);
}
