// RMM, the allocator of RAPIDS. Its pool, arena and fixed-size resources are hooked where they hand
// out and take back memory, which all their users pass through, in Python or C++. Its other
// resources take each allocation straight from the driver, and need nothing here.
#include <stdatomic.h>
#include <string.h>

#include "driver/ask.h"
#include "hooks/real.h"
#include "hooks/record.h"
#include "stack/pools.h"
#include "support/blind_spots.h"
#include "support/loaded.h"
#include "support/settings.h"

// From 26.8 each release has a namespace of its own. A hook goes by its whole mangled name, so a
// release that changes a function's parameters, or is later than these, is not hooked.
// clang-format off
#define LATER_RELEASES(R) \
    R(26_8, "9_RMM_26_8") R(26_10, "10_RMM_26_10") R(26_12, "10_RMM_26_12") \
    R(27_2, "9_RMM_27_2") R(27_4, "9_RMM_27_4") R(27_6, "9_RMM_27_6") R(27_8, "9_RMM_27_8") \
    R(27_10, "10_RMM_27_10") R(27_12, "10_RMM_27_12")

// A row is H(name, resource, how it hands out, how it takes back). Each "how" is the function, and
// which of its words are the address and the size. Word a is the object, or a large result's place.
#define SINCE_26_6(H, id, prefix, detail) \
    H(pool_##id, POOL, \
      prefix "25pool_memory_resource_impl19allocate_from_blockERK" detail "5blockEm", \
      *(uint64_t *)c, d, prefix "25pool_memory_resource_impl10free_blockEPvm", c) \
    H(fixed_##id, FIXED, \
      prefix "31fixed_size_memory_resource_impl19allocate_from_blockERK" detail "10block_baseEm", \
      *(uint64_t *)b, c, prefix "31fixed_size_memory_resource_impl10free_blockEPvm", b) \
    H(arena_##id, ARENA, prefix "26arena_memory_resource_impl8allocateEN4cuda3__410stream_refEmm", \
      result.first, c, prefix "26arena_memory_resource_impl10deallocateEN4cuda3__410stream_refEPvmm", c)

#define BEFORE_26_6(H, name, resource, class) \
    H(name, resource, "_ZN3rmm2mr" class "11do_allocateEmNS_16cuda_stream_viewE", result.first, b, \
      "_ZN3rmm2mr" class "13do_deallocateEPvmNS_16cuda_stream_viewE", b)
#define OVER_ANY "INS0_22device_memory_resourceEE"
#define STREAM_ORDERED(class, list) "6detail30stream_ordered_memory_resourceINS0_" class OVER_ANY "ENS1_" list "EE"

#define IN_RELEASE(id, space) SINCE_26_6(ROW, id, "_ZN3rmm" space "2mr6detail", "NS2_")
#define ROWS \
    BEFORE_26_6(ROW, pool, POOL, STREAM_ORDERED("20pool_memory_resource", "20coalescing_free_list")) \
    BEFORE_26_6(ROW, fixed, FIXED, STREAM_ORDERED("26fixed_size_memory_resource", "20fixed_size_free_list")) \
    BEFORE_26_6(ROW, arena, ARENA, "21arena_memory_resource" OVER_ANY) \
    SINCE_26_6(ROW, 26_6, "_ZN3rmm2mr6detail", "NS1_") \
    LATER_RELEASES(IN_RELEASE)
// clang-format on

// As the name of any of its functions has it. The arena's memory is taken by a global_arena.
#define POOL "pool_memory_resource"
#define FIXED "fixed_size_memory_resource"
#define ARENA "arena"

static void handed_out(uint64_t address, uint64_t size) {
    if (!address || !settings_watching())
        return;
    // What a pool hands out first from a piece of its upstream's is at the start of that piece. So
    // this finds a piece that was taken for one in use: from another pool, or by an unknown caller.
    table_value piece;
    ledger_remove(LAYER_TENSORS, address, &piece);
    if (record_take_to_recast(address, FROM_DRIVER, ROLE_RESERVE, &piece))
        ledger_add(LAYER_BLOCKS, address, piece);
    if (pools_is_filling()) // For PyTorch or CuPy's pool, which enter it themselves.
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

#define ROW(name, resource, take, taken, size, give, given)           \
    EXPORTED result_words take_##name(WORDS) __asm__(take);           \
    EXPORTED result_words give_##name(WORDS) __asm__(give);           \
    result_words take_##name(WORDS) {                                 \
        result_words result = REAL(take_##name, take)(a, b, c, d, e); \
        handed_out(taken, size);                                      \
        return result;                                                \
    }                                                                 \
    result_words give_##name(WORDS) {                                 \
        ledger_remove(LAYER_TENSORS, given, &(table_value){0});       \
        return REAL(give_##name, give)(a, b, c, d, e);                \
    }
ROWS
#undef ROW

#define ROW(name, resource, take, taken, size, give, given) {resource, take, give},
    static const struct {
    const char *resource, *take, *give;
} hooks[] = {ROWS};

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

const allocator rmm_allocator = {
    "RMM", {"librmm", "_memory_resource.", "memory_resource.", "libcudf"}, role_of};
