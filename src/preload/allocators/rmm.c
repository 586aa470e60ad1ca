// RMM, the allocator of RAPIDS. Its pool, arena and fixed-size resources are hooked where they hand
// out and take back memory, which all their users pass through, in Python or C++. Its other
// resources take each allocation straight from the driver, and need nothing here.
#include <string.h>

#include "allocators/rmm_piles.h"
#include "allocators/rmm_symbols.h"
#include "driver/ask.h"
#include "hooks/real.h"
#include "hooks/record.h"
#include "stack/pools.h"
#include "support/blind_spots.h"
#include "support/loaded.h"
#include "support/settings.h"
#include "support/thread_local.h"
#include "support/throwing.h"

static THREAD_LOCAL int open_calls; // To hooked functions. An arena's block is taken in none.

// PyTorch or another pool is asking. It enters what it hands out, and may try again for less.
static bool is_for_pool(void) {
    return open_calls || pools_is_filling();
}

static void handed_out(uint64_t pool, uint64_t address, uint64_t size) {
    if (!address || !settings_watching())
        return;
    // What a pool hands out first from a piece of its upstream's is at the start of that piece. So
    // this finds a piece that was taken for one in use: from another pool, or by an unknown caller.
    table_value piece;
    ledger_remove(LAYER_TENSORS, address, &piece);
    if (record_take_to_recast(address, FROM_DRIVER, ROLE_RESERVE, &piece))
        ledger_add(LAYER_BLOCKS, address, piece);
    rmm_piles_note_use(pool, address);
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
#define PAIR(name, resource, take, self, taken, size, give, given) \
    HOOK(take_##name, take) { \
        result_words result = CALL(take_##name, take, size); \
        handed_out(self, taken, size); \
        return result; \
    } \
    HOOK(give_##name, give) { \
        record_note_free(); \
        ledger_remove(LAYER_TENSORS, given, &(table_value){0}); \
        return REAL(give_##name, give)(a, b, c, d, e); \
    }
#define ERROR(name, destructor) \
    HOOK(end_##name, destructor) { \
        if (!is_for_pool()) \
            record_end_error(); \
        return REAL(end_##name, destructor)(a, b, c, d, e); \
    }
POOLS
ERRORS
// clang-format on

#undef GROWTH
#undef PAIR
#undef ERROR
#define GROWTH(...)
#define PAIR(name, resource, take, self, taken, size, give, given) {resource, take, give},
#define ERROR(name, destructor) || loaded_find_function(destructor).address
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
            if (request->memory == MEMORY_DEVICE && !is_hooked(resources[i], function))
                blind_spot(UNJUDGED,
                           "gpuleak's hooks do not fit this RMM's pool. The memory that the pool "
                           "took was seen, but not what it handed out. Run without the pool, as "
                           "with rmm.reinitialize(pool_allocator=False), or update gpuleak.");
            return ROLE_RESERVE;
        }
    }
    return ROLE_BLOCK;
}

// A FailureCallbackResourceAdaptor catches the error, has memory freed and tries again.
static bool confirms_failures(void) {
    return false ERRORS;
}

const allocator rmm_allocator = {
    "RMM", {"librmm", "_memory_resource.", "memory_resource.", "libcudf"}, role_of};
const allocator_listener rmm_listener = {rmm_piles_note_free, confirms_failures};
