// Hooks on TensorFlow's allocators, which its libraries call by symbol. A GPU's tensors come from
// an arena, a BFCAllocator. The CPU's come from tsl::port's aligned functions, or with oneDNN or
// TF_CPU_ALLOCATOR_USE_BFC from an arena whose regions do.
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "allocators/tensorflow_threads.h"
#include "base/environment.h"
#include "driver/ask.h"
#include "hooks/record.h"
#include "runs/checkpoints.h"
#include "stack/capture.h"
#include "support/blind_spots.h"
#include "support/hot_path.h"
#include "support/settings.h"
#include "support/thread_local.h"

#define ARENA_ALLOCATE "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE"
#define ARENA_FREE "_ZN3tsl12BFCAllocator13DeallocateRawEPv"
#define ARENA_SIZE "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv"
#define ARENA_MEMORY "_ZNK3tsl12BFCAllocator13GetMemoryTypeEv"
#define ARENA_STATS "_ZN3tsl12BFCAllocator8GetStatsEv"
#define ANNOTATION "_ZN3tsl8profiler27ScopedMemoryDebugAnnotation"
// The one constructor that every release exports, before and after its names became views.
#define TEXT_ANNOTATION \
    ANNOTATION "C2EPKclS3_iOSt8functionIFNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEEvEE"
#define VIEW_ANNOTATION                                                                          \
    ANNOTATION "C2ESt17basic_string_viewIcSt11char_traitsIcEElS5_iOSt8functionIFNSt7__cxx1112ba" \
               "sic_stringIcS4_SaIcEEEvEE"

#define MISFIT                                                                               \
    "This TensorFlow keeps its tensors in an arena that gpuleak's hooks do not fit. Update " \
    "gpuleak, or set TF_GPU_ALLOCATOR=cuda_malloc_async."

// tsl::AllocatorMemoryType, and the words of a std::optional<tsl::AllocatorStats>, with some spare.
enum { ON_DEVICE = 1, PINNED = 3 };
enum { STATS_LIMIT = 4, STATS_HAS_LIMIT, STATS_WORDS = 128 };

enum { MOST_ARENAS = 4 * MOST_DEVICES };
// TensorFlow's own structures, such as a graph's nodes, ask for less.
enum { TENSOR_ALIGNMENT = 64 };
// Checking for a free that was missed is not worth its time below this size.
enum { NOTABLE_BYTES = 1 << 16 };

// The attributes begin with `retry_on_failure`.
EXPORTED void *arena_allocate(void *arena, size_t alignment, size_t size,
                              const bool *attributes) __asm__(ARENA_ALLOCATE);
EXPORTED void arena_free(void *arena, void *address) __asm__(ARENA_FREE);

static atomic_bool has_met_arena;
static THREAD_LOCAL bool is_in_arena; // What it asks for meanwhile is a region.

// Arenas on a GPU last as long as the process. Each is claimed once, and then given its device.
static struct {
    _Atomic(void *) arena;
    atomic_int device_plus_one;
} arenas[MOST_ARENAS];
static _Atomic int64_t limits[MOST_DEVICES];

// TensorFlow notes for its profiler which node each thread is running. The name comes first in that
// note: as a C string, or in later releases as a length and an address.
typedef union {
    const char *text;
    struct {
        size_t length;
        const char *start;
    };
} node_name;

// Set once, with the same values by any thread. `state` releases the rest.
static struct {
    _Atomic enum { UNKNOWN, ABSENT, AS_TEXT, AS_VIEW } state;
    _Atomic(const node_name *(*)(void)) current;
} names;
static THREAD_LOCAL const node_name *own_name;

// Another release may lack any of these. They are set with the names.
static struct {
    _Atomic(size_t (*)(void *, void *)) size;
    _Atomic(int (*)(void *)) memory;
    _Atomic(void (*)(int64_t *, void *)) stats;
} methods;

RARE_PATH static void find_functions(void) {
    methods.size = copies_at_home(ARENA_SIZE, TSL_HOME);
    methods.memory = copies_at_home(ARENA_MEMORY, TSL_HOME);
    methods.stats = copies_at_home(ARENA_STATS, TSL_HOME);
    bool is_text = copies_at_home(TEXT_ANNOTATION, TSL_HOME);
    if (is_text || copies_at_home(VIEW_ANNOTATION, TSL_HOME))
        names.current = copies_at_home(ANNOTATION "27ThreadMemoryDebugAnnotationEv", TSL_HOME);
    names.state = !names.current ? ABSENT : is_text ? AS_TEXT : AS_VIEW;
}

static bool knows_arenas(void) {
    if (RARELY(names.state == UNKNOWN))
        find_functions();
    if (USUALLY(methods.size && methods.memory))
        return true;
    blind_spot(UNJUDGED, MISFIT);
    return false;
}

RARE_PATH static void find_own_name(void) {
    static const node_name none;
    if (names.state == UNKNOWN)
        find_functions();
    own_name = names.state == ABSENT ? &none : names.current();
}

// With one site for all of a tf.function, a leak would hide among the variables' new values.
// Nothing else reads a node's name in a step, so it is fetched while the allocator works.
static inline graph_node current_node(void) {
    if (RARELY(!own_name))
        find_own_name();
    graph_node node = {"/site-packages/tensorflow/<graph>", own_name->start, own_name->length};
    if (RARELY(names.state == AS_TEXT)) {
        node.name = own_name->text;
        node.length = node.name ? strlen(node.name) : 0;
    }
    if (node.length) {
        __builtin_prefetch(node.name);
        __builtin_prefetch(node.name + node.length - 1);
    }
    return node;
}

static inline void record(void *address, size_t size, site_kind kind, graph_node node) {
    capture_within(node.length ? &node : NULL);
    if (kind.memory == MEMORY_CPU)
        record_tensor((uintptr_t)address, size, kind);
    else // The arena's lock does not cover this call.
        record_allocation(LAYER_TENSORS, (uintptr_t)address, size, kind);
    capture_within(NULL);
}

// The arena is full long before the GPU is, which the forecast must know.
RARE_PATH static void note_limit(void *arena, int device) {
    int64_t stats[STATS_WORDS] = {0};
    if (methods.stats)
        methods.stats(stats, arena);
    if ((uint8_t)stats[STATS_HAS_LIMIT] == 1 && device < MOST_DEVICES)
        checkpoints_note_limit(device, atomic_fetch_add(&limits[device], stats[STATS_LIMIT]) +
                                           stats[STATS_LIMIT]);
}

// Its own name has TensorFlow's number for the GPU, which need not be CUDA's.
static int device_of(void *arena, void *address) {
    size_t at = 0;
    bool is_new = false;
    for (; at < MOST_ARENAS && arenas[at].arena != arena; at++) {
        void *seen = NULL;
        if (address && !arenas[at].arena &&
            ((is_new = atomic_compare_exchange_strong(&arenas[at].arena, &seen, arena)) ||
             seen == arena))
            break;
    }
    if (USUALLY(at < MOST_ARENAS && arenas[at].device_plus_one))
        return arenas[at].device_plus_one - 1;
    int device = 0;
    CUpointer_attribute question = CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
    if (!address ||
        ASK(cuPointerGetAttributes, 1, &question, (void *[]){&device}, (uintptr_t)address) !=
            CUDA_SUCCESS ||
        device < 0)
        device = driver_device();
    if (is_new) {
        arenas[at].device_plus_one = device + 1;
        note_limit(arena, device);
    }
    return device;
}

void *arena_allocate(void *arena, size_t alignment, size_t size, const bool *attributes) {
    real_copy real = TSL_COPY(ARENA_ALLOCATE);
    __typeof__(arena_allocate) *allocate = real.function;
    if (RARELY(real.is_foreign || !size || !settings_watching() || !knows_arenas()))
        return allocate(arena, alignment, size, attributes);
    if (RARELY(!has_met_arena))
        has_met_arena = true;
    graph_node node = current_node();
    tensorflow_find_caller();
    is_in_arena = true;
    void *address = allocate(arena, alignment, size, attributes);
    is_in_arena = false;

    int saved_errno = errno;
    int memory = methods.memory(arena);
    site_kind kind =
        array_kind(ALLOCATOR_tensorflow, memory == ON_DEVICE ? device_of(arena, address) : -1);
    kind.memory = memory == PINNED ? MEMORY_PINNED : kind.memory;
    if (USUALLY(address)) // The arena counts the whole chunk, which may be twice what was asked.
        record(address, methods.size(arena, address), kind, node);
    else if (memory == ON_DEVICE && *attributes) // Or it is scratch space that can be done without.
        record_out_of_memory(size, kind, driver_space(kind.device));
    errno = saved_errno;
    return address;
}

void arena_free(void *arena, void *address) {
    real_copy real = TSL_COPY(ARENA_FREE);
    if (USUALLY(!real.is_foreign))
        ledger_remove(LAYER_TENSORS, (uintptr_t)address, &(table_value){0});
    ((__typeof__(arena_free) *)real.function)(arena, address);
}

// No figure of TensorFlow's covers these, so they are entered under no allocator. Their only check
// is that no address is given out twice.
HOT_PATH static void *allocate_aligned(real_copy real, size_t size, size_t alignment) {
    void *(*allocate)(size_t, size_t) = real.function;
    if (RARELY(real.is_foreign || !size || !settings_watching()) ||
        (!is_in_arena && (uint32_t)alignment < TENSOR_ALIGNMENT))
        return allocate(size, alignment);
    graph_node node = current_node();
    void *address = allocate(size, alignment);
    site_kind kind = array_kind(NO_ALLOCATOR, -1);
    if (RARELY(is_in_arena)) {
        kind.role = ROLE_RESERVE;
        record_allocation(LAYER_BLOCKS, (uintptr_t)address, size, kind);
        return address;
    }
    if (size >= NOTABLE_BYTES &&
        ledger_remove(LAYER_TENSORS, (uintptr_t)address, &(table_value){0}))
        blind_spot_warn(UNJUDGED, "This TensorFlow frees tensors in a way that gpuleak does not "
                                  "see. Update gpuleak, or set TF_CPU_ALLOCATOR_USE_BFC=true.");
    tensorflow_find_caller();
    record(address, size, kind, node);
    return address;
}

HOT_PATH static void free_aligned(real_copy real, void *address, size_t second, size_t third) {
    table_value freed;
    if (USUALLY(!real.is_foreign && !has_met_arena)) // This need not read the site for its kind.
        ledger_remove_tensor((uintptr_t)address, array_kind(NO_ALLOCATOR, -1));
    else if (!real.is_foreign && !ledger_remove(LAYER_TENSORS, (uintptr_t)address, &freed))
        ledger_remove(LAYER_BLOCKS, (uintptr_t)address, &freed);
    ((void (*)(void *, size_t, size_t))real.function)(address, second, third);
}

// Each release has some of these. Their sizes and alignments take a register each.
#define ALLOCATES(hook, name)                                         \
    EXPORTED void *hook(size_t size, size_t alignment) __asm__(name); \
    void *hook(size_t size, size_t alignment) {                       \
        return allocate_aligned(TSL_COPY(name), size, alignment);     \
    }
#define FREES(hook, name)                                                         \
    EXPORTED void hook(void *address, size_t second, size_t third) __asm__(name); \
    void hook(void *address, size_t second, size_t third) {                       \
        free_aligned(TSL_COPY(name), address, second, third);                     \
    }
ALLOCATES(old_aligned_malloc, "_ZN3tsl4port13AlignedMallocEmi")
ALLOCATES(aligned_malloc, "_ZN3tsl4port13AlignedMallocEmSt11align_val_t")
ALLOCATES(aligned_new, "_ZN3tsl4port10AlignedNewEmSt11align_val_t")
FREES(aligned_free, "_ZN3tsl4port11AlignedFreeEPv")
FREES(old_aligned_sized_free, "_ZN3tsl4port16AlignedSizedFreeEPvmm")
FREES(aligned_sized_free, "_ZN3tsl4port16AlignedSizedFreeEPvmSt11align_val_t")
FREES(aligned_delete, "_ZN3tsl4port13AlignedDeleteEPvmSt11align_val_t")

static memory_role role_of(const block_request *request) {
    if (is_in_arena)
        return ROLE_RESERVE;
    if (!request->is_direct)
        return ROLE_BLOCK;
    if (request->memory != MEMORY_DEVICE) // Staging buffers, which are pooled under every setting.
        return ROLE_RESERVE;
    if (request->is_stream_ordered) // With cuda_malloc_async, each tensor is a block of its own.
        return ROLE_ARRAY;
    const char *setting = environment_get("TF_GPU_ALLOCATOR");
    if (has_met_arena || (setting && strncasecmp(setting, "cuda_", strlen("cuda_")) == 0))
        return ROLE_BLOCK;
    blind_spot(UNJUDGED, MISFIT);
    return ROLE_RESERVE;
}

const allocator tensorflow_allocator = {
    "TensorFlow", {"libtensorflow", "_pywrap_tensorflow"}, role_of};
