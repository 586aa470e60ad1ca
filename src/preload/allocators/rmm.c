#include "allocators/rmm.h"

#include <pthread.h>
#include <string.h>

#include "allocators/rmm_symbols.h"
#include "driver/ask.h"
#include "hooks/real.h"
#include "hooks/record.h"
#include "stack/pools.h"
#include "support/blind_spots.h"
#include "support/loaded.h"
#include "support/per_process.h"
#include "support/settings.h"
#include "support/thread_local.h"
#include "support/throwing.h"

static THREAD_LOCAL int open_calls; // To hooked functions. A pool's first block is in none.
static atomic_bool has_unhooked_pool;
static atomic_bool has_worked = true; // A pool has handed something out since the last was made.

// Pools can pile up too, as when each run makes one and a buffer of each is kept. So once a stack
// has made two more, a pool's first block is judged like any allocation, until that pool is used
// from its start again. One more is usual: a pool's successor is made before it goes. Pools that
// are made together, as for each worker, count as one.
void rmm_note_block(uint64_t address) {
    static PER_PROCESS pthread_mutex_t lock;
    static PER_PROCESS table latest[2]; // By site, an address in `word`.
    table_value made;
    if (!address || !table_find(ledger_table(LAYER_BLOCKS), address, &made) ||
        site_at(made.site)->kind.allocator != ALLOCATOR_rmm || open_calls || has_unhooked_pool ||
        !atomic_exchange(&has_worked, false))
        return;
    table_value passed = {.word = address};
    pthread_mutex_lock(&lock);
    for (int age = 0; age < 2 && passed.word; age++) {
        table_value older = {0};
        table_remove(&latest[age], made.site, &older);
        if (!table_insert(&latest[age], made.site, passed))
            blind_spot_no_memory();
        passed.word = older.word == address ? 0 : older.word; // It was freed, if it is given again.
    }
    pthread_mutex_unlock(&lock);
    table_value old;
    if (passed.word && table_find(ledger_table(LAYER_BLOCKS), passed.word, &old) &&
        old.site == made.site &&
        record_take_to_recast(passed.word, POOL_BACKING, ROLE_BLOCK, &old)) {
        record_allocation_at(LAYER_BLOCKS, passed.word, old.size, old.site);
        ledger_move(LAYER_BLOCKS, passed.word, old.run);
    }
}

// PyTorch or another pool is asking. It enters what it hands out, and may try again for less.
static bool is_for_pool(void) {
    return open_calls || pools_is_filling();
}

static void handed_out(uint64_t address, uint64_t size) {
    if (!address || !settings_watching())
        return;
    if (!has_worked)
        has_worked = true;
    // What a pool hands out first from a piece of its upstream's is at the start of that piece. So
    // this finds a piece that was taken for one in use: from another pool, or by an unknown caller.
    table_value piece;
    ledger_remove(LAYER_TENSORS, address, &piece);
    if (record_take_to_recast(address, FROM_DRIVER, ROLE_RESERVE, &piece))
        ledger_add(LAYER_BLOCKS, address, piece);
    if (is_for_pool())
        return;
    site_kind kind = driver_locate(address, ROLE_ARRAY); // cuDF has a pool of pinned memory.
    kind.allocator = ALLOCATOR_rmm;
    record_allocation(LAYER_TENSORS, address, size, kind);
}

// Every register that an argument or a result may be in is passed on.
#define WORDS uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e
typedef struct {
    uint64_t first, second;
} result_words;

typedef struct {
    result_words (*real)(WORDS);
    uint64_t words[5];
    uint64_t size;
    result_words result;
} real_call;

static void ask(void *context) {
    real_call *asked = context;
    const uint64_t *word = asked->words;
    asked->result = asked->real(word[0], word[1], word[2], word[3], word[4]);
}

static void on_throw(void *context, bool is_out_of_memory) {
    uint64_t size = ((real_call *)context)->size;
    int device = driver_device();
    open_calls--;
    if (is_out_of_memory && size && !is_for_pool())
        record_out_of_memory(size, array_kind(ALLOCATOR_rmm, device), driver_space(device));
}

static result_words call(real_call asked) {
    open_calls++;
    throwing_call(ask, on_throw, &asked);
    open_calls--;
    return asked.result;
}

// clang-format off
#define HOOK(name, symbol) \
    EXPORTED result_words name(WORDS) __asm__(symbol); \
    result_words name(WORDS)
#define CALL(name, symbol, bytes) call((real_call){REAL(name, symbol), {a, b, c, d, e}, .size = (bytes)})
#define GROWTH(name, grow, size) \
    HOOK(grow_##name, grow) { return CALL(grow_##name, grow, size); }
#define PAIR(name, resource, take, taken, size, give, given) \
    HOOK(take_##name, take) { \
        result_words result = CALL(take_##name, take, size); \
        handed_out(taken, size); \
        return result; \
    } \
    HOOK(give_##name, give) { \
        ledger_remove(LAYER_TENSORS, given, &(table_value){0}); \
        return REAL(give_##name, give)(a, b, c, d, e); \
    }
POOLS
// clang-format on

#undef GROWTH
#undef PAIR
#define GROWTH(...)
#define PAIR(name, resource, take, taken, size, give, given) {resource, take, give},
static const struct { const char *resource, *take, *give; } hooks[] = {POOLS};

// Whether the resource that has this function is hooked, at both ends.
static bool is_hooked(const char *resource, const char *function) {
    size_t namespaces = strspn(function + strlen("_ZN3rmm"), "0123456789_RM") + strlen("_ZN3rmm");
    for (size_t i = 0; i < sizeof hooks / sizeof *hooks; i++)
        if (strcmp(hooks[i].resource, resource) == 0 &&
            strncmp(hooks[i].take, function, namespaces) == 0 &&
            loaded_find_function(hooks[i].take).address &&
            loaded_find_function(hooks[i].give).address)
            return !strstr(function, "_resourceINS0_") || strstr(function, OVER_ANY);
    return false;
}

// A block is reserve if a pool's function asked for it, in whatever release.
static memory_role role_of(const block_request *request) {
    static const char *const resources[] = {POOL, FIXED, ARENA};
    for (int at = 0; at < request->depth; at++) {
        const char *function = loaded_name_at((char *)request->returns[at] - 1);
        for (size_t i = 0; i < sizeof resources / sizeof *resources; i++) {
            if (strncmp(function, "_ZN3rmm", strlen("_ZN3rmm")) != 0 ||
                !strstr(function, resources[i]))
                continue;
            if (request->memory == MEMORY_DEVICE && !is_hooked(resources[i], function)) {
                has_unhooked_pool = true;
                blind_spot(UNJUDGED,
                           "gpuleak's hooks do not fit this RMM's pool. The memory that the pool "
                           "took was seen, but not what it handed out. Run without the pool, as "
                           "with rmm.reinitialize(pool_allocator=False), or update gpuleak.");
            }
            return ROLE_RESERVE;
        }
    }
    return ROLE_BLOCK;
}

const allocator rmm_allocator = {
    "RMM", {"librmm", "_memory_resource.", "memory_resource.", "libcudf"}, role_of};
