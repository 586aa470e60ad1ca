#include "driver/figures.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/nvml.h"
#include "driver/ask.h"
#include "driver/descriptors.h"
#include "driver/objects.h"
#include "ledger/threads.h"
#include "support/blind_spots.h"
#include "support/per_process.h"

enum { PAGE = 2 << 20, ALIGNMENT = 512 };

// NVML is slow to start on a busy machine, and may need a lock that the waiter has.
enum { OPENING_PATIENCE_MS = 2000 };

typedef enum { NVML_UNTRIED, NVML_OPENING, NVML_OPEN, NVML_MISSING } nvml_state;

static PER_PROCESS atomic_int devices;
static PER_PROCESS _Atomic nvml_state state;
static PER_PROCESS nvml_functions nvml;
static PER_PROCESS void *handles[MOST_DEVICES];
static PER_PROCESS bool nvml_gave_use[MOST_DEVICES];
static PER_PROCESS table managed;

// It is looked up each time, since a driver that never started may have been unloaded. But where
// there was none, the hundreds of libraries are not searched again until one more is loaded.
int figures_device_count(void) {
    static PER_PROCESS _Atomic uint64_t loads_without_driver;
    if (threads_forked_in_capture()) // libunwind may have had the loader's lock.
        return 0;
    uint64_t loads = devices ? 0 : loaded_count().loads;
    if (devices || loads == loads_without_driver)
        return devices;
    int count = 0;
    __typeof__(cuDeviceGetCount) *ask = loaded_find_function("cuDeviceGetCount").address;
    if (!ask)
        loads_without_driver = loads;
    for (; ask && !devices; ask = loaded_find_function_after("cuDeviceGetCount", ask).address)
        if (ask(&count) == CUDA_SUCCESS)
            devices = (int)smaller(count, MOST_DEVICES);
    return devices;
}

bool figures_know_of_cuda(void) {
    return devices > 0;
}

int64_t figures_modules_loaded(void) {
    return objects_made_count(ROLE_MODULE);
}

// NVML counts its users, so the program may start and stop it as it likes.
void figures_prepare(void) {
    if (state != NVML_UNTRIED || figures_device_count() == 0 ||
        !atomic_compare_exchange_strong(&state, &(nvml_state){NVML_UNTRIED}, NVML_OPENING))
        return;
    loaded_hold_forks();
    bool is_loaded = nvml_load(&nvml);
    loaded_release_forks();
    state = is_loaded && nvml.start() == NVML_SUCCESS ? NVML_OPEN : NVML_MISSING;
    dlerror();
}

void figures_await_nvml(void) {
    for (int waited_ms = 0; state == NVML_OPENING && waited_ms < OPENING_PATIENCE_MS; waited_ms++)
        usleep(1000);
}

void figures_note_managed(uint64_t address, bool is_managed) {
    if (!address || address >> 62)
        return;
    table_remove(&managed, address, NULL);
    if (is_managed && !table_insert(&managed, address, (table_value){0}))
        blind_spot_no_memory();
}

// Small blocks share a page, and never straddle two.
static int64_t as_rounded(int64_t size) {
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return size == 0 || size >= PAGE ? (size + PAGE - 1) / PAGE * PAGE : PAGE / (PAGE / size);
}

typedef struct {
    int device;
    int64_t bytes;
    int64_t rounding;
} block_sum;

static void add_block(uint64_t key, table_value allocation, void *context) {
    block_sum *sum = context;
    site_kind kind = site_at(allocation.site)->kind;
    int64_t size = (int64_t)allocation.size;
    // A graph's are within the reserve for graphs, and stream-ordered ones are packed in a pool.
    if (kind.memory != MEMORY_DEVICE || kind.device != sum->device || kind.role == ROLE_ARRAY ||
        (kind.context && table_find(&managed, key, NULL)))
        return;
    sum->bytes += size;
    sum->rounding += kind.context ? as_rounded(size) - size : 0;
}

static block_sum allocated_on(int device) {
    block_sum sum = {.device = device};
    table_scan(ledger_table(LAYER_BLOCKS), add_block, &sum);
    table_scan(ledger_table(LAYER_HANDLES), add_block, &sum);
    return sum;
}

static int64_t cache_of(CUmemoryPool pool) {
    cuuint64_t reserved = 0;
    cuuint64_t used = 0;
    ASK(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved);
    ASK(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used);
    return larger(0, (int64_t)(reserved - used));
}

static void add_pool(CUmemoryPool pool, void *context) {
    *(int64_t *)context += cache_of(pool);
}

// Asking for the default pool would make it, so that waits until the program has used one.
static CUmemoryPool default_pool(int device) {
    CUmemoryPool pool = NULL;
    if (driver_has_used_pools())
        ASK(cuDeviceGetDefaultMemPool, &pool, device);
    return pool;
}

static void account(int device, device_figures *figures) {
    figures->in_pools = 0;
    objects_each_pool(device, add_pool, &figures->in_pools);
    CUmemoryPool pool = default_pool(device);
    cuuint64_t for_graphs = 0;
    if (objects_made_count(ROLE_GRAPH))
        ASK(cuDeviceGetGraphMemAttribute, device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
            &for_graphs);
    block_sum blocks = allocated_on(device);
    figures->rounding = blocks.rounding;
    figures->accounted = blocks.bytes + blocks.rounding + figures->in_pools +
                         (pool ? cache_of(pool) : 0) + (int64_t)for_graphs;
}

typedef struct {
    int entries;
    int64_t bytes;
} own_entries;

static void add_if_own(pid_t pid, int64_t bytes, void *context) {
    own_entries *own = context;
    if (pid == getpid() && (own->entries == 0 || bytes != own->bytes))
        *own = (own_entries){own->entries + 1, bytes};
}

// CUDA has one kind of UUID, which NVML spells differently for a MIG instance.
static void *find_in_nvml(const char uuid[UUID_TEXT_SIZE]) {
    void *handle = NULL;
    if (nvml.handle_by_uuid(uuid, &handle) == NVML_SUCCESS)
        return handle;
    char as_instance[UUID_TEXT_SIZE];
    snprintf(as_instance, sizeof as_instance, "MIG%s", uuid + strlen("GPU"));
    return nvml.handle_by_uuid(as_instance, &handle) == NVML_SUCCESS ? handle : NULL;
}

// Negative unless NVML has just one figure under this pid.
static int64_t ask_nvml(int device, char uuid[UUID_TEXT_SIZE]) {
    *uuid = 0;
    own_entries own = {0};
    if (state == NVML_OPEN && !handles[device] && driver_uuid(device, uuid))
        handles[device] = find_in_nvml(uuid);
    if (handles[device])
        nvml_each_process(&nvml, handles[device], add_if_own, &own);
    return own.entries == 1 && own.bytes > 0 ? own.bytes : -1;
}

// NVML answers any thread, and the driver only one whose context is on this device. The two may
// differ by a constant, which would look like a rise, so once NVML has answered it is kept to.
static int64_t used_by_all(int device) {
    int64_t used = handles[device] ? nvml_used_bytes(&nvml, handles[device]) : 0;
    nvml_gave_use[device] |= used > 0;
    if (nvml_gave_use[device])
        return used;
    device_space space = driver_space(device);
    return space.total - space.free;
}

static bool has_context(int device) {
    unsigned flags = 0;
    int active = 0;
    return ASK(cuDevicePrimaryCtxGetState, device, &flags, &active) == CUDA_SUCCESS &&
           (active ||
            (objects_made_count(ROLE_CONTEXT) && driver_context() && driver_device() == device));
}

// In any other mode, a question could spoil a capture that is under way, on any thread.
static bool relax_capture(CUstreamCaptureMode *earlier) {
    *earlier = CU_STREAM_CAPTURE_MODE_RELAXED;
    return ASK(cuThreadExchangeStreamCaptureMode, earlier) == CUDA_SUCCESS;
}

int64_t figures_default_pool_bytes(int device) {
    CUstreamCaptureMode mode;
    if (!has_context(device) || !relax_capture(&mode))
        return -1;
    CUmemoryPool pool = default_pool(device);
    cuuint64_t used = 0;
    bool is_known = pool && ASK(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
                                &used) == CUDA_SUCCESS;
    ASK(cuThreadExchangeStreamCaptureMode, &mode);
    return is_known ? (int64_t)used : -1;
}

bool figures_of(int device, device_figures *figures) {
    if (!has_context(device) || state == NVML_OPENING)
        return false;
    CUstreamCaptureMode mode;
    bool relaxed = relax_capture(&mode);
    account(device, figures);
    int64_t before = figures->accounted;
    // NVML charges these to no process, though the device's figure has them.
    int64_t only_exported = descriptors_kept_bytes(device);
    figures->driver = ask_nvml(device, figures->uuid);
    // In a container, some other process may have our pid on the host.
    if (figures->driver < (before - only_exported) / 2)
        figures->driver = -1;
    figures->device_used = figures->driver < 0 ? used_by_all(device) : 0;
    if (figures->driver >= 0)
        figures->driver += only_exported;
    if (figures->driver >= 0 || figures->device_used)
        account(device, figures);
    if (relaxed)
        ASK(cuThreadExchangeStreamCaptureMode, &mode);
    return figures->accounted == before;
}
