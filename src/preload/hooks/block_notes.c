#include "hooks/block_notes.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "driver/physical.h"
#include "hooks/driver_table.h"
#include "stack/capture.h"
#include "support/per_process.h"
#include "support/settings.h"

enum { FEWEST_TO_PRUNE = 1024 };

typedef struct {
    ledger_layer layer;
    native_block block;
} note;

// A free does not come here. A note is void once its key has left the ledger, is replaced when the
// key is given out again, and is dropped when the table has doubled.
static PER_PROCESS struct {
    pthread_mutex_t lock; // Its holder waits for nothing.
    table by_key;         // Each value's `word` is a note.
    size_t count;
    size_t after_pruning;
    uint64_t made;
} notes;

static note *note_in(table_value value) {
    return (note *)(uintptr_t)value.word; // NOLINT(*-no-int-to-ptr)
}

static bool is_live(uint64_t key, const note *known, table_value *allocation) {
    return table_find(ledger_table(known->layer), key, allocation) &&
           allocation->site == known->block.live.site;
}

static void drop_if_void(uint64_t key, table_value value, void *unused) {
    (void)unused;
    if (is_live(key, note_in(value), &(table_value){0}))
        return;
    table_remove(&notes.by_key, key, NULL);
    free(note_in(value));
    notes.count--;
}

static note *note_for(uint64_t key) {
    table_value value;
    if (table_find(&notes.by_key, key, &value))
        return note_in(value);
    if (notes.count >= 2 * notes.after_pruning + FEWEST_TO_PRUNE) {
        table_scan(&notes.by_key, drop_if_void, NULL);
        notes.after_pruning = notes.count;
    }
    note *fresh = calloc(1, sizeof *fresh);
    if (fresh && table_insert(&notes.by_key, key, (table_value){.word = (uintptr_t)fresh})) {
        notes.count++;
        return fresh;
    }
    free(fresh);
    return NULL;
}

void block_notes_add(ledger_layer layer, uint64_t key) {
    table_value allocation;
    if (!settings.python || !key || !table_find(ledger_table(layer), key, &allocation))
        return;
    memory_role role = site_at(allocation.site)->kind.role;
    if (!role_is(role, FROM_DRIVER | POOL_BACKING))
        return;
    int saved_errno = errno;
    note made = {layer, {.live = {key, allocation.size, 0, allocation.site}}};
    made.block.is_reserve = role_is(role, POOL_BACKING);
    if (role_is(role, FROM_DRIVER))
        capture_selves(made.block.selves);
    pthread_mutex_lock(&notes.lock);
    made.block.order = ++notes.made;
    note *place = note_for(key);
    if (place) {
        uint64_t last = place->block.selves->object;
        made.block.former_self = last ? last : place->block.former_self;
        *place = made;
    }
    pthread_mutex_unlock(&notes.lock); // NOLINT(*-unix.Malloc): the table has the note.
    errno = saved_errno;
}

CUresult on_ipc_export(__typeof__(cuIpcGetMemHandle) *real, CUipcMemHandle *handle,
                       CUdeviceptr address) {
    CUresult result = real(handle, address);
    if (result != CUDA_SUCCESS || !address)
        return result;
    table_value value;
    pthread_mutex_lock(&notes.lock);
    if (table_find(&notes.by_key, address, &value))
        note_in(value)->block.is_shared = true;
    pthread_mutex_unlock(&notes.lock);
    return result;
}

typedef struct {
    native_block *items;
    size_t count;
} native_list;

static void list_note(uint64_t key, table_value value, void *context) {
    native_list *list = context;
    const note *known = note_in(value);
    table_value allocation;
    if ((known->block.is_shared || !known->block.is_reserve) && is_live(key, known, &allocation)) {
        list->items[list->count] = known->block;
        list->items[list->count++].live.run = allocation.run;
    }
}

// That reorders its list, so each block's place is carried in `size`.
static void locate_mapped(native_list list) {
    live_block *places = calloc(list.count + 1, sizeof *places);
    if (!places)
        return;
    for (size_t i = 0; i < list.count; i++)
        places[i] = (live_block){.address = list.items[i].live.address, .size = i};
    physical_locate(places, list.count);
    for (size_t i = 0; i < list.count; i++)
        list.items[places[i].size].live.address = places[i].address;
    free(places);
}

native_block *block_notes_list(size_t *count) {
    pthread_mutex_lock(&notes.lock);
    native_list list = {calloc(notes.count + 1, sizeof(native_block)), 0};
    if (list.items)
        table_scan(&notes.by_key, list_note, &list);
    pthread_mutex_unlock(&notes.lock);
    locate_mapped(list);
    *count = list.count;
    return list.items;
}
