#include "hooks/record.h"

#include <errno.h>
#include <pthread.h>

#include "ledger/threads.h"
#include "processes/holdings.h"
#include "runs/checkpoints.h"
#include "runs/peaks.h"
#include "runs/questions.h"
#include "runs/runs.h"
#include "stack/backward.h"
#include "stack/capture.h"
#include "stack/pools.h"
#include "support/blind_spots.h"
#include "support/loaded.h"
#include "support/per_process.h"
#include "support/settings.h"
#include "support/thread_local.h"

static THREAD_LOCAL thread_activity activity;

#define ROW(name, traits) [ALLOCATOR_##name] = {&name##_allocator, &name##_listener},
static const struct {
    const allocator *owner;
    const allocator_listener *listener;
} rows[ALLOCATOR_COUNT] = {ALLOCATORS(ROW)};

typedef struct {
    const site *place;
    uint64_t size;
    uint32_t run;
    device_space space;
    pthread_t thread;
} failed_request;

// It is the process's, since another thread may spill for it, and its own may end before a
// boundary.
static PER_PROCESS struct {
    atomic_bool is_waiting;
    atomic_bool may_be_mended; // Memory has been freed since.
    pthread_mutex_t lock;      // For the request. Its holder waits for nothing.
    failed_request request;
} unconfirmed;

static void await_confirmation(failed_request request) {
    pthread_mutex_lock(&unconfirmed.lock);
    unconfirmed.request = request;
    unconfirmed.may_be_mended = false;
    unconfirmed.is_waiting = true;
    pthread_mutex_unlock(&unconfirmed.lock);
}

// Drops the failure that waits, if it was this thread's and of a size between these.
static void drop_failure(uint64_t least, uint64_t most) {
    pthread_mutex_lock(&unconfirmed.lock);
    const failed_request *failed = &unconfirmed.request;
    if (pthread_equal(failed->thread, pthread_self()) && failed->size >= least &&
        failed->size <= most)
        unconfirmed.is_waiting = false;
    pthread_mutex_unlock(&unconfirmed.lock);
}

// Its site is zero when there is no memory.
static inline table_value locate(site_kind kind, uint64_t size) {
    backward_caller caller = backward_borrow();
    bool from_driver = role_is(kind.role, FROM_DRIVER);
    // A C++ program has no other frames.
    bool is_native = allocator_has(kind.allocator, SERVES_CPP) && !settings.python;
    return (table_value){
        .size = size,
        .run = caller.site ? caller.run : runs_owner(),
        .site = from_driver || is_native || RARELY(settings.native_tensors)
                    ? capture_site_with_native(kind, caller.site)
                    : capture_site(kind, size, caller.site),
    };
}

static bool can_watch(site_kind kind) {
    if (kind.device < 0 || kind.device >= MOST_DEVICES) {
        blind_spot(UNJUDGED, "Only the first %d GPUs of a process are watched.", MOST_DEVICES);
        return false;
    }
    return settings_watching();
}

static inline void record_new(ledger_layer layer, uint64_t key, uint64_t size, site_kind kind,
                              bool by_pytorch) {
    if (RARELY(!key || !can_watch(kind)))
        return;
    table_prefetch(ledger_table(layer), key);
    thread_record *self = threads_self();
    if (RARELY(!self)) {
        blind_spot_no_memory();
        return;
    }
    int saved_errno = *self->error_number;
    table_value allocation = locate(kind, size);
    if (USUALLY(allocation.site)) {
        bool may_be_peak = true;
        if (by_pytorch) {
            may_be_peak = ledger_add_tensor(key, allocation, kind);
        } else {
            ledger_add(layer, key, allocation);
            kind = site_at(allocation.site)->kind; // The stack has settled its role.
        }
        runs_count_allocation(allocation.run, &kind, size);
        if (holdings_is_notable(kind.memory, size)) {
            questions_look();
            if (RARELY(may_be_peak))
                holdings_take_stock();
        }
        if (ledger_window_is_over(kind.memory, kind.device))
            checkpoints_end_window(kind.memory, kind.device, allocation.site, size);
        if (RARELY(allocation.site ==
                   atomic_load_explicit(&peaks_awaited_site, memory_order_relaxed)))
            peaks_arrive();
        activity.allocations++;
        activity.by_models += site_uses_model(allocation.site);
    } else {
        blind_spot_no_memory();
    }
    *self->error_number = saved_errno;
}

void record_tensor(uint64_t address, uint64_t size, site_kind kind) {
    record_new(LAYER_TENSORS, address, size, kind, true);
}

void record_allocation(ledger_layer layer, uint64_t key, uint64_t size, site_kind kind) {
    if (RARELY(unconfirmed.is_waiting) && unconfirmed.may_be_mended)
        drop_failure(0, size);
    record_new(layer, key, size, kind, false);
}

void record_enter(ledger_layer layer, uint64_t key, uint64_t size, uint32_t place) {
    site_kind kind = site_at(place)->kind;
    uint32_t run = runs_owner();
    ledger_add(layer, key, (table_value){.size = size, .run = run, .site = place});
    runs_count_allocation(run, &kind, size);
    holdings_count_allocation(kind.memory, size);
}

void record_allocation_at(ledger_layer layer, uint64_t key, uint64_t size, uint32_t place) {
    record_enter(layer, key, size, place);
    site_kind kind = site_at(place)->kind;
    if (ledger_window_is_over(kind.memory, kind.device))
        checkpoints_end_window(kind.memory, kind.device, place, size);
}

bool record_take_to_recast(uint64_t address, role_trait trait, memory_role role,
                           table_value *block) {
    if (!table_find(ledger_table(LAYER_BLOCKS), address, block) ||
        !role_is(site_at(block->site)->kind.role, trait))
        return false;
    const site *former = site_at(block->site);
    site_kind kind = former->kind;
    kind.role = role;
    const site *place = site_intern(kind, former->frames, former->depth);
    if (!place)
        blind_spot_no_memory();
    if (!place || !ledger_remove(LAYER_BLOCKS, address, block))
        return false;
    *block = (table_value){.size = block->size, .run = block->run, .site = place->id};
    return true;
}

static bool will_be_confirmed(const site *place) {
    for (allocator_id id = NO_ALLOCATOR + 1; settings.python && id < ALLOCATOR_COUNT; id++) {
        if (!rows[id].listener)
            continue;
        bool asked = place->kind.allocator == id;
        for (const char *const *library = rows[id].owner->libraries; *library; library++)
            asked |= pools_caller_in(*library, place->frames, place->depth) != NULL;
        if (asked && rows[id].listener->confirms_failures())
            return true;
    }
    return false;
}

void record_out_of_memory(uint64_t size, site_kind kind, device_space space) {
    if (!can_watch(kind))
        return;
    int saved_errno = errno;
    table_value request = locate(kind, 0);
    const site *place = request.site ? site_at(request.site) : NULL;
    if (!place || !role_is(place->kind.role, POOL_BACKING)) {
        drop_failure(size, size); // It is the same request again.
        record_confirm_failure();
        if (place && will_be_confirmed(place))
            await_confirmation((failed_request){place, size, request.run, space, pthread_self()});
        else
            devices_record_out_of_memory(kind.device, size, place, request.run, space);
    }
    errno = saved_errno;
}

void record_confirm_failure(void) {
    if (!unconfirmed.is_waiting)
        return;
    int saved_errno = errno;
    pthread_mutex_lock(&unconfirmed.lock);
    bool was_waiting = atomic_exchange(&unconfirmed.is_waiting, false);
    failed_request failed = unconfirmed.request;
    pthread_mutex_unlock(&unconfirmed.lock);
    if (was_waiting)
        devices_record_out_of_memory(failed.place->kind.device, failed.size, failed.place,
                                     failed.run, failed.space);
    errno = saved_errno;
}

void record_end_error(void) {
    if (!unconfirmed.may_be_mended)
        record_confirm_failure();
}

// An error that unwinds the stack has got past any adaptor. What it frees was in use at the
// failure.
void record_note_free(void) {
    if (USUALLY(!unconfirmed.is_waiting) || unconfirmed.may_be_mended)
        return;
    bool (*is_unwinding)(void) = loaded_find_function("_ZSt18uncaught_exceptionv").address;
    if (!is_unwinding || is_unwinding())
        record_confirm_failure();
    unconfirmed.may_be_mended = true;
}

void record_note_block_free(uint64_t address) {
    record_note_free();
    for (allocator_id id = NO_ALLOCATOR + 1; id < ALLOCATOR_COUNT; id++)
        if (rows[id].listener)
            rows[id].listener->note_free(address);
}

thread_activity record_activity(void) {
    return activity;
}

void record_hand_over(uint64_t address) {
    if (!ledger_move(LAYER_TENSORS, address, runs_owner()))
        ledger_move(LAYER_BLOCKS, address, runs_owner());
}
