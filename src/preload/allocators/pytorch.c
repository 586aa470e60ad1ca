// PyTorch, which calls the functions that are hooked here across its libraries. The hooks go by
// exact mangled name: a release with another signature is simply not hooked, and the check against
// torch.cuda.memory_allocated() then leaves the sweep unjudged.
//
// The real functions may throw, so no hook holds anything across them.
#include <errno.h>
#include <string.h>

#include "base/environment.h"
#include "driver/graph_pools.h"
#include "hooks/c10.h"
#include "hooks/driver.h"
#include "hooks/real.h"
#include "hooks/segments.h"
#include "runs/runs.h"
#include "stack/backward.h"
#include "stack/capture.h"
#include "support/hot_path.h"
#include "support/loaded.h"
#include "support/settings.h"

#define REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
#define EXECUTE                                                                                \
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_" \
    "EEbbbS7_"
#define EXECUTE_WITH_FLAG EXECUTE "b"
#define CURRENT_TASK "_ZN5torch8autograd25get_current_graph_task_idEv"
#define THREAD_INIT "_ZN5torch8autograd6Engine11thread_initEiRKSt10shared_ptrINS0_10ReadyQueueEEb"
#define CAPTURE_BEGIN "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode"
#define CAPTURE_END "_ZN2at4cuda9CUDAGraph11capture_endEv"
#define CAPTURE_END_PRE "_ZN2at4cuda9CUDAGraph15capture_end_preEv"
#define GRAPH_POOL "_ZN2at4cuda9CUDAGraph4poolEv"
#define GRAPH_RESET "_ZN2at4cuda9CUDAGraph5resetEv"
#define GRAPH_DESTROY "_ZN2at4cuda9CUDAGraphD1Ev"

// Engine::execute's result, object and up to seven arguments, each of which takes one word.
#define EXECUTE_WORDS \
    void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h, void *i

EXPORTED void report_failure(int64_t size, size_t allocated, size_t reserved,
                             c10_device device) __asm__(REPORT_FAILURE);
EXPORTED void *execute(EXECUTE_WORDS) __asm__(EXECUTE);
EXPORTED void *execute_with_flag(EXECUTE_WORDS) __asm__(EXECUTE_WITH_FLAG);
EXPORTED void thread_init(void *engine, int device, void *queue, bool counted) __asm__(THREAD_INIT);
EXPORTED void capture_begin(void *graph, pool_id pool, int mode) __asm__(CAPTURE_BEGIN);
EXPORTED void capture_end(void *graph) __asm__(CAPTURE_END);
EXPORTED void capture_end_pre(void *graph) __asm__(CAPTURE_END_PRE);
EXPORTED void graph_reset(void *graph) __asm__(GRAPH_RESET);
EXPORTED void graph_destroy(void *graph) __asm__(GRAPH_DESTROY);

// From 2.7 only "1" turns PyTorch's cache off. Before, any value does, even "0". Its libraries
// export no version, so those releases are told by a constructor that 2.7 dropped.
static bool is_uncached(void) {
    const char *setting = environment_get("PYTORCH_NO_CUDA_MEMORY_CACHING");
    const char *before_2_7 = "_ZN5torch2nn12UpsampleImplC1ERKNS0_15UpsampleOptionsE";
    return setting && (strcmp(setting, "1") == 0 || loaded_find_function(before_2_7).address);
}

static memory_role role_of(const block_request *request) {
    if (strcmp(request->library, CACHE_LIBRARY) != 0)
        return request->is_direct && request->memory == MEMORY_PINNED ? ROLE_SLOT : ROLE_BLOCK;
    if (!request->is_direct) // A MemPool's own allocator, which may be anybody's code.
        return ROLE_RESERVE;
    // In these two modes each tensor is a block of its own, and nothing else reports it.
    if (is_uncached())
        return ROLE_BLOCK;
    return request->is_stream_ordered ? ROLE_TENSOR : ROLE_RESERVE;
}

const allocator pytorch_allocator = {"PyTorch", {CACHE_LIBRARY, "libtorch_cuda"}, role_of};

// Each of these three is compiled as one piece, for its own kind of memory.
HOT_PATH void *alloc_cpu(size_t size) {
    void *address = REAL(alloc_cpu, ALLOC_CPU)(size);
    record_tensor((uintptr_t)address, size, cpu_tensor);
    return address;
}

HOT_PATH void free_cpu(void *address) {
    ledger_remove_tensor((uintptr_t)address, cpu_tensor);
    REAL(free_cpu, FREE_CPU)(address);
}

static inline void record_change(uint64_t address, int64_t size, site_kind kind) {
    if (size < 0)
        ledger_remove_tensor(address, kind);
    else if (USUALLY(size > 0))
        record_tensor(address, (uint64_t)size, kind);
}

// On the CPU, a report is the only sign of mapped storage: shared tensors, and the weights of a
// model that was loaded from safetensors. Those come with no total, unlike what alloc_cpu has
// recorded already, which is reported only while the profiler is on. Their free comes just after
// munmap. If another thread maps the address in between, the table has it twice until that report
// arrives.
RARE_PATH static void record_mapping(uint64_t address, int64_t size) {
    record_change(address, size, cpu_tensor);
}

// For a GPU, PyTorch calls this with its allocator locked, so the address cannot be given out again
// before the free is recorded.
HOT_PATH void report_usage(void *address, int64_t size, size_t allocated, size_t reserved,
                           c10_device device) {
    if (USUALLY(device.type == C10_CUDA)) {
        if (RARELY(segments_awaits_report) && size > 0)
            segments_confirm((uintptr_t)address);
        record_change((uintptr_t)address, size, device_tensor(device));
    } else if (device.type == C10_CPU && address && !allocated) {
        record_mapping((uintptr_t)address, size);
    }
    REAL(report_usage, REPORT_USAGE)(address, size, allocated, reserved, device);
}

// Called once the allocator has emptied its cache and tried again, just before it throws.
void report_failure(int64_t size, size_t allocated, size_t reserved, c10_device device) {
    if (device.type == C10_CUDA)
        record_out_of_memory((uint64_t)size, device_tensor(device), driver_space(device.index));
    backward_running = false; // The exception will skip the end of any pass.
    REAL(report_failure, REPORT_FAILURE)(size, allocated, reserved, device);
}

// A pass that ended with an exception is still marked as running, but PyTorch knows better.
static bool is_within_pass(void) {
    static _Atomic(int (*)(void)) known;
    if (!backward_is_running())
        return false;
    int (*current_task)(void) = known;
    if (!current_task)
        known = current_task = loaded_find_function(CURRENT_TASK).address;
    return current_task && current_task() >= 0;
}

static void *run_backward(__typeof__(execute) *real, EXECUTE_WORDS) {
    backward_pass_gate();
    uint32_t caller =
        settings_watching() && ledger_has_seen(MEMORY_DEVICE) ? capture_site(cpu_tensor, 0, 0) : 0;
    if (caller)
        backward_enter((backward_caller){.run = runs_owner(), .site = caller});
    bool is_outermost = !is_within_pass();
    backward_running = true;
    void *result = real(a, b, c, d, e, f, g, h, i);
    if (is_outermost)
        backward_running = false;
    backward_leave();
    return result;
}

void *execute(EXECUTE_WORDS) {
    return run_backward(REAL(execute, EXECUTE), a, b, c, d, e, f, g, h, i);
}

void *execute_with_flag(EXECUTE_WORDS) {
    return run_backward(REAL(execute_with_flag, EXECUTE_WITH_FLAG), a, b, c, d, e, f, g, h, i);
}

void thread_init(void *engine, int device, void *queue, bool counted) {
    backward_thread_starts();
    REAL(thread_init, THREAD_INIT)(engine, device, queue, counted);
}

void capture_begin(void *graph, pool_id pool, int mode) {
    REAL(capture_begin, CAPTURE_BEGIN)(graph, pool, mode);
    if (settings_watching())
        graph_pools_begin_capture(graph);
}

// A graph that was given no pool has made one, which later graphs may share.
static void note_end_of_capture(void *graph) {
    int saved_errno = errno;
    pool_id (*pool_of)(void *graph) = loaded_find_function(GRAPH_POOL).address;
    if (settings_watching())
        graph_pools_end_capture(graph, pool_of ? pool_of(graph) : (pool_id){(uintptr_t)graph, 0},
                                runs_owner());
    errno = saved_errno;
}

void capture_end(void *graph) {
    REAL(capture_end, CAPTURE_END)(graph);
    note_end_of_capture(graph);
}

// In releases that have it, Python's captures end here, and capture_end() calls it too.
void capture_end_pre(void *graph) {
    REAL(capture_end_pre, CAPTURE_END_PRE)(graph);
    note_end_of_capture(graph);
}

void graph_reset(void *graph) {
    graph_pools_reset(graph);
    REAL(graph_reset, GRAPH_RESET)(graph);
}

// It calls reset(), but a compiler may have inlined that.
void graph_destroy(void *graph) {
    graph_pools_reset(graph);
    REAL(graph_destroy, GRAPH_DESTROY)(graph);
}
