#include "driver/graph_pools.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "driver/ask.h"
#include "driver/physical.h"
#include "stack/backward.h"
#include "stack/capture.h"
#include "support/blind_spots.h"
#include "support/per_process.h"
#include "support/thread_local.h"

// Beyond all real addresses, below those of _torch_reserve.py, and further apart than a GPU is
// large.
enum { FIRST_ADDRESS_BIT = 60, SPACING_BITS = 39, MOST_ADDRESSES = 1 << 21 };

typedef struct segment {
    ledger_layer layer;
    uint64_t key;
    uint64_t size;
    struct segment *next;
} segment;

typedef struct owner {
    const void *graph;
    pthread_t thread;
    int device;
    bool is_capturing;
    pool_id pool;      // This and the next two are known once the capture has ended.
    uint64_t address;  // In the ledger, where it is entered once it has something.
    table_value entry; // As it is to be entered.
    int64_t idle;
    segment *segments;
    struct owner *next;
} owner;

static PER_PROCESS pthread_mutex_t lock;    // Its holder waits for nothing.
static PER_PROCESS _Atomic(owner *) owners; // Newest first.
static PER_PROCESS uint64_t captures;
static THREAD_LOCAL bool is_claimed;

typedef struct {
    live_block *places; // Each has its owner's index in `site`.
    size_t count;
    owner **owners;
} layout;

static int by_address(const void *a, const void *b) {
    uint64_t first = ((const live_block *)a)->address;
    uint64_t second = ((const live_block *)b)->address;
    return (first > second) - (first < second);
}

// A tensor in an expandable segment may lie across several of its handles.
static void subtract_tensor(uint64_t address, table_value tensor, void *context) {
    const layout *pools = context;
    size_t low = 0;
    for (size_t high = pools->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (pools->places[middle].address + pools->places[middle].size <= address)
            low = middle + 1;
        else
            high = middle;
    }
    int64_t end = (int64_t)(address + tensor.size);
    for (; low < pools->count && (int64_t)pools->places[low].address < end; low++) {
        const live_block *place = &pools->places[low];
        pools->owners[place->site]->idle -= smaller(end, (int64_t)(place->address + place->size)) -
                                            larger((int64_t)address, (int64_t)place->address);
    }
}

static void enter_idle(owner *graph) {
    uint64_t size = (uint64_t)larger(0, graph->idle);
    if (graph->is_capturing || !graph->entry.site || size == graph->entry.size)
        return;
    ledger_remove(LAYER_TENSORS, graph->address, &graph->entry);
    graph->entry.size = size;
    ledger_add(LAYER_TENSORS, graph->address, graph->entry);
}

static void lay_out(layout *pools) {
    uint32_t index = 0;
    for (owner *graph = owners; graph; graph = graph->next, index++) {
        pools->owners[index] = graph;
        graph->idle = 0;
        for (const segment *part = graph->segments; part; part = part->next)
            if (table_find(ledger_table(part->layer), part->key, &(table_value){0})) {
                pools->places[pools->count++] = (live_block){part->key, part->size, 0, index};
                graph->idle += (int64_t)part->size;
            }
    }
    physical_locate(pools->places, pools->count);
    qsort(pools->places, pools->count, sizeof *pools->places, by_address);
}

static void measure(void) {
    size_t graphs = 0;
    size_t segments = 0;
    for (const owner *graph = owners; graph; graph = graph->next, graphs++)
        for (const segment *part = graph->segments; part; part = part->next)
            segments++;
    if (segments == 0)
        return;
    layout pools = {calloc(segments, sizeof(live_block)), 0,
                    (owner **)calloc(graphs, sizeof(owner *))};
    if (pools.places && pools.owners) {
        lay_out(&pools);
        table_scan(ledger_table(LAYER_TENSORS), subtract_tensor, &pools);
        for (owner *graph = owners; graph; graph = graph->next)
            enter_idle(graph);
    } else {
        blind_spot_no_memory();
    }
    free(pools.places);
    free((void *)pools.owners);
}

void graph_pools_measure(void) {
    if (!owners || pthread_mutex_trylock(&lock) != 0)
        return;
    measure();
    pthread_mutex_unlock(&lock);
}

static owner *owner_of(const void *graph) {
    owner *found = owners;
    while (found && found->graph != graph)
        found = found->next;
    return found;
}

// Autograd's threads allocate for the thread that captures a backward pass.
static owner *capture_here(void) {
    bool is_autograds = backward_borrow().site;
    owner *found = owners;
    while (found && !(found->is_capturing && (is_autograds || found->thread == pthread_self())))
        found = found->next;
    return found;
}

static owner *heir_of(const owner *old) {
    owner *heir = old->is_capturing ? NULL : owners;
    while (heir && (heir->is_capturing || heir->device != old->device ||
                    heir->pool.first != old->pool.first || heir->pool.second != old->pool.second))
        heir = heir->next;
    return heir;
}

static void remove_owner(owner *old) {
    if (!old)
        return;
    if (owners == old)
        owners = old->next;
    for (owner *newer = owners; newer; newer = newer->next)
        if (newer->next == old)
            newer->next = old->next;
    ledger_remove(LAYER_TENSORS, old->address, &old->entry);
    owner *heir = heir_of(old);
    while (old->segments) {
        segment *part = old->segments;
        old->segments = part->next;
        if (heir) {
            part->next = heir->segments;
            heir->segments = part;
        } else {
            free(part);
        }
    }
    if (heir) {
        heir->idle += old->idle;
        enter_idle(heir);
    }
    free(old);
}

void graph_pools_begin_capture(const void *graph) {
    is_claimed = false;
    owner *fresh = malloc(sizeof *fresh);
    if (!fresh) {
        blind_spot_no_memory();
        return;
    }
    *fresh = (owner){graph, pthread_self(), driver_device(), .is_capturing = true};
    pthread_mutex_lock(&lock);
    remove_owner(owner_of(graph));
    fresh->next = owners;
    owners = fresh;
    pthread_mutex_unlock(&lock);
}

void graph_pools_claim_capture(void) {
    is_claimed = true;
    pthread_mutex_lock(&lock);
    remove_owner(capture_here());
    pthread_mutex_unlock(&lock);
}

void graph_pools_note_segment(ledger_layer layer, uint64_t key, table_value block) {
    if (!owners)
        return;
    pthread_mutex_lock(&lock);
    owner *graph = capture_here();
    if (graph && graph->device == site_at(block.site)->kind.device) {
        segment *part = malloc(sizeof *part);
        if (part) {
            *part = (segment){layer, key, block.size, graph->segments};
            graph->segments = part;
        } else {
            blind_spot_no_memory();
        }
    }
    pthread_mutex_unlock(&lock);
}

void graph_pools_end_capture(const void *graph, pool_id pool, uint32_t run) {
    int device = driver_device();
    if (is_claimed || device >= MOST_DEVICES)
        return;
    uint32_t place = capture_site_with_native(kind_on_gpu(ROLE_HELD, device), 0);
    pthread_mutex_lock(&lock);
    owner *ended = owner_of(graph);
    if (ended && ended->is_capturing) {
        ended->is_capturing = false;
        ended->pool = pool;
        ended->address = UINT64_C(1) << FIRST_ADDRESS_BIT | (captures++ % MOST_ADDRESSES)
                                                                << SPACING_BITS;
        ended->entry = (table_value){.run = run, .site = place};
        if (ended->segments)
            measure();
    }
    pthread_mutex_unlock(&lock);
    if (!place)
        blind_spot_no_memory();
    if (!ended)
        blind_spot_warn(UNJUDGED, "This PyTorch begins a CUDA graph's capture in a new way, so the "
                                  "graph's pool is not watched. Update gpuleak.");
}

void graph_pools_reset(const void *graph) {
    if (!owners)
        return;
    pthread_mutex_lock(&lock);
    remove_owner(owner_of(graph));
    pthread_mutex_unlock(&lock);
}
