#include "driver/objects.h"

#include <pthread.h>

#include "driver/ask.h"
#include "ledger/tally.h"
#include "stack/capture.h"
#include "support/blind_spots.h"
#include "support/per_process.h"

static PER_PROCESS table live;
static PER_PROCESS atomic_uint roles_made;
static PER_PROCESS _Atomic int64_t modules_loaded;
static PER_PROCESS pthread_mutex_t pools_lock;

// They go into the journal as set-up, so that they are no run's survivors.
static void count(table_value object, int64_t amount) {
    if (!tally_add((change){.run = RUN_SETUP, .site = object.site, .count = amount}))
        blind_spot_no_memory();
}

bool objects_take(const void *handle, table_value *object) {
    bool known =
        handle && !((uintptr_t)handle >> 62) && table_remove(&live, (uintptr_t)handle, object);
    if (known)
        count(*object, -1);
    return known;
}

void objects_put_back(const void *handle, table_value object) {
    if (object.site && table_insert(&live, (uintptr_t)handle, object))
        count(object, 1);
    else
        blind_spot_no_memory();
}

bool objects_add(const void *made, memory_role role, int device) {
    if (!made || (uintptr_t)made >> 62 || device < 0 || device >= MOST_DEVICES)
        return false;
    roles_made |= 1U << role;
    modules_loaded += role == ROLE_MODULE;
    // A new context is current, and each would make its stack a new site.
    bool has_context = role != ROLE_POOL && role != ROLE_CONTEXT;
    site_kind kind = {MEMORY_DEVICE, role, NO_ALLOCATOR, device,
                      has_context ? driver_context() : NULL};
    objects_take(made, &(table_value){0}); // Its last owner went in a way that we do not see.
    objects_put_back(made, (table_value){.site = capture_site_with_native(kind, 0)});
    return true;
}

bool objects_take_to_destroy(const void *handle, table_value *object) {
    pthread_mutex_lock(&pools_lock);
    bool known = objects_take(handle, object);
    pthread_mutex_unlock(&pools_lock);
    return known;
}

static void take_if_in_context(uint64_t key, table_value object, void *context) {
    if ((void *)key == context || site_at(object.site)->kind.context == context)
        objects_take((void *)key, &object);
}

void objects_end_context(CUcontext context) {
    if (context)
        table_scan(&live, take_if_in_context, context);
}

bool objects_has_made(memory_role role) {
    return roles_made >> role & 1;
}

int64_t objects_modules_loaded(void) {
    return modules_loaded;
}

typedef struct {
    int device;
    void (*visit)(CUmemoryPool pool, void *context);
    void *context;
} pool_visit;

static void visit_if_pool(uint64_t key, table_value object, void *context) {
    const pool_visit *work = context;
    site_kind kind = site_at(object.site)->kind;
    if (kind.role == ROLE_POOL && kind.device == work->device)
        work->visit((CUmemoryPool)key, work->context);
}

void objects_each_pool(int device, void (*visit)(CUmemoryPool pool, void *context), void *context) {
    pthread_mutex_lock(&pools_lock);
    table_scan(&live, visit_if_pool, &(pool_visit){device, visit, context});
    pthread_mutex_unlock(&pools_lock);
}
