#include "allocators/rmm_piles.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ledger/ledger.h"
#include "support/blind_spots.h"
#include "support/per_process.h"

// The live pools of one stack are a pile once they are from so many runs: a successor may overlap
// with the last run's. Within a run it takes more, and most where each thread has its own.
enum { FEWEST_RUNS = 3, MOST_IN_ONE_THREAD = 4, MOST_AT_ONCE = 32 };

// Guards changes to these tables, and to the ledger's entries that are made here.
static PER_PROCESS pthread_mutex_t lock;
static PER_PROCESS table owners; // By block, once it has been used. Its pool is in `word`.
// By pool, the ledger's entry for the first of those blocks, with the thread that used it as
// `size`.
static PER_PROCESS table pools;
static PER_PROCESS table full; // The pools that had nothing idle, and have not been used since.

// It stands for the pool in the ledger: beyond all real addresses, and further from the next than
// any pool is large. The prime is the most that leaves it under 2^60. See _holders/rmm_reader.py.
static uint64_t idle_key(uint64_t pool) {
    enum { PRIME = 6291449, SPACING_BITS = 37 };
    return (UINT64_C(1) << 58) + (pool / 16 % PRIME << SPACING_BITS);
}

static bool is_measured(uint64_t pool) {
    return table_find(ledger_table(LAYER_TENSORS), idle_key(pool), NULL) ||
           table_find(&full, pool, NULL);
}

static void release(uint64_t pool) {
    ledger_remove(LAYER_TENSORS, idle_key(pool), &(table_value){0});
    table_remove(&full, pool, NULL);
}

typedef struct {
    uint64_t pool;
    uint64_t start, size; // Of the block in hand.
    int64_t idle;
} measure;

static void take_off_buffer(uint64_t address, table_value buffer, void *context) {
    measure *sum = context;
    sum->idle -= address - sum->start < sum->size ? (int64_t)buffer.size : 0;
}

static void add_block(uint64_t address, table_value owner, void *context) {
    measure *sum = context;
    table_value block;
    if (owner.word != sum->pool || !table_find(ledger_table(LAYER_BLOCKS), address, &block))
        return;
    *sum = (measure){sum->pool, address, block.size, sum->idle + (int64_t)block.size};
    table_scan(ledger_table(LAYER_TENSORS), take_off_buffer, sum);
}

typedef struct {
    const site *place;
    uint32_t runs[FEWEST_RUNS];
    int run_count;
    int pool_count;
    uint64_t thread;
    int count_in_thread;
    bool has_held;
} pile;

static void count_pool(uint64_t pool, table_value first, void *context) {
    (void)pool;
    pile *alike = context;
    if (first.site != alike->place->id)
        return;
    alike->pool_count++;
    alike->count_in_thread += first.size == alike->thread;
    for (int i = 0; i < alike->run_count; i++)
        if (alike->runs[i] == first.run)
            return;
    if (alike->run_count < FEWEST_RUNS)
        alike->runs[alike->run_count++] = first.run;
}

static void hold_pool(uint64_t pool, table_value first, void *context) {
    pile *alike = context;
    const site *place = alike->place;
    if (first.site != place->id || is_measured(pool))
        return;
    measure sum = {.pool = pool};
    table_scan(&owners, add_block, &sum);
    const site *held =
        site_intern(kind_on_gpu(ROLE_HELD, place->kind.device), place->frames, place->depth);
    if (!held) {
        blind_spot_no_memory();
    } else if (sum.idle <= 0) {
        table_insert(&full, pool, first); // Failing that, it is only measured again.
    } else {
        // With a window it is no new work. Many at once would look like a long pause in the growth.
        table_value idle = {.size = (uint64_t)sum.idle, .run = first.run, .site = held->id};
        idle.window = alike->has_held ? first.window : 0;
        alike->has_held = true;
        ledger_add(LAYER_TENSORS, idle_key(pool), idle);
    }
}

static bool add_pool(uint64_t pool, table_value first) {
    first.size = (uint64_t)syscall(SYS_gettid);
    pile alike = {.place = site_at(first.site), .thread = first.size};
    count_pool(pool, first, &alike);
    table_scan(&pools, count_pool, &alike);
    if (alike.run_count == FEWEST_RUNS || alike.count_in_thread > MOST_IN_ONE_THREAD ||
        alike.pool_count > MOST_AT_ONCE)
        table_scan(&pools, hold_pool, &alike);
    return table_insert(&pools, pool, first);
}

// What a pool hands out first from a block is at the start of that block.
void rmm_piles_note_use(uint64_t pool, uint64_t address) {
    table_value block;
    bool is_new = table_find(ledger_table(LAYER_BLOCKS), address, &block) &&
                  kind_may_pile_up(site_at(block.site)->kind) &&
                  !table_find(&owners, address, NULL);
    if (!is_new && !is_measured(pool))
        return;
    pthread_mutex_lock(&lock);
    release(pool);
    if (is_new && !(table_insert(&owners, address, (table_value){.word = pool}) &&
                    (table_find(&pools, pool, NULL) || add_pool(pool, block))))
        blind_spot_no_memory();
    pthread_mutex_unlock(&lock);
}

// A pool that lives on is met again with its next block.
void rmm_piles_note_free(uint64_t address) {
    table_value owner;
    if (!address || !table_find(&owners, address, &owner))
        return;
    pthread_mutex_lock(&lock);
    table_remove(&owners, address, NULL);
    table_remove(&pools, owner.word, NULL);
    release(owner.word);
    pthread_mutex_unlock(&lock);
}
