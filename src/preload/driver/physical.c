#include "driver/physical.h"

#include <stdlib.h>

#include "ledger/ledger.h"
#include "support/blind_spots.h"

struct physical {
    atomic_int handle_references;
    atomic_int exports;
    atomic_int holds; // One for all the handle references, and one for each mapping or export.
};

// These keep a `physical` pointer in a value's `word`. A mapping's length is in its other fields,
// and its pointer is NULL for memory that another process made.
static table by_handle;
static table by_mapping;

static uint64_t key_of(uint64_t handle) {
    return (handle & ((UINT64_C(1) << 61) - 1)) + 1;
}

static physical *memory_in(table_value value) {
    return (physical *)(uintptr_t)value.word;
}

static uint64_t length_in(table_value mapping) {
    return (uint64_t)mapping.run << 32 | mapping.site;
}

static void put(table *map, uint64_t key, physical *memory, uint64_t length) {
    table_value value;
    table_remove(map, key, &value);
    value = (table_value){{(uintptr_t)memory}, (uint32_t)(length >> 32), (uint32_t)length};
    if (!table_insert(map, key, value))
        blind_spot_no_memory();
}

static void drop_hold(physical *memory) {
    table_value allocation;
    if (memory && atomic_fetch_sub(&memory->holds, 1) == 1) {
        ledger_remove(LAYER_HANDLES, (uintptr_t)memory, &allocation);
        free(memory);
    }
}

static void add_handle_reference(memory_handle handle, physical *memory) {
    if (atomic_fetch_add(&memory->handle_references, 1) == 0) {
        memory->holds++;
        put(&by_handle, key_of(handle), memory, 0);
    }
}

physical *physical_create(memory_handle handle) {
    physical *memory = calloc(1, sizeof *memory);
    if (memory)
        add_handle_reference(handle, memory);
    else
        blind_spot_no_memory();
    return memory;
}

typedef struct {
    uint64_t address;
    physical *found;
} mapping_search;

static void match_mapping(uint64_t start, table_value mapping, void *context) {
    mapping_search *search = context;
    if (search->address - start < length_in(mapping))
        search->found = memory_in(mapping);
}

void physical_retain(memory_handle handle, uint64_t address) {
    mapping_search search = {.address = address};
    table_scan(&by_mapping, match_mapping, &search);
    if (search.found)
        add_handle_reference(handle, search.found);
}

static physical *memory_of(memory_handle handle) {
    table_value value;
    return table_find(&by_handle, key_of(handle), &value) ? memory_in(value) : NULL;
}

physical_release physical_begin_release(memory_handle handle) {
    physical *memory = memory_of(handle);
    bool was_last = memory && atomic_fetch_sub(&memory->handle_references, 1) == 1;
    if (was_last)
        table_remove(&by_handle, key_of(handle), NULL);
    return (physical_release){memory, was_last};
}

void physical_end_release(memory_handle handle, physical_release release, bool succeeded) {
    if (release.memory && !succeeded)
        add_handle_reference(handle, release.memory);
    if (release.was_last)
        drop_hold(release.memory);
}

void physical_map(uint64_t address, uint64_t size, memory_handle handle) {
    physical *memory = memory_of(handle);
    if (memory)
        memory->holds++;
    put(&by_mapping, address, memory, size);
}

void physical_unmap(uint64_t address, uint64_t size) {
    table_value mapping;
    for (uint64_t at = address;
         at && at < address + size && table_remove(&by_mapping, at, &mapping);
         at += length_in(mapping))
        drop_hold(memory_in(mapping));
}

physical *physical_export(memory_handle handle) {
    physical *memory = memory_of(handle);
    if (memory) {
        memory->holds++;
        memory->exports++;
    }
    return memory;
}

void physical_close_export(physical *memory) {
    memory->exports--;
    drop_hold(memory);
}

int64_t physical_kept_by_one_export(const physical *memory, int device) {
    int exports = memory->exports;
    table_value block;
    if (memory->holds != exports ||
        !table_find(ledger_table(LAYER_HANDLES), (uintptr_t)memory, &block))
        return 0;
    site_kind kind = site_at(block.site)->kind;
    return kind.memory == MEMORY_DEVICE && kind.device == device ? (int64_t)block.size / exports
                                                                 : 0;
}

typedef struct {
    const live_block *blocks; // Sorted by key.
    size_t count;
    uint64_t *addresses;
} location_search;

static int by_key(const void *a, const void *b) {
    uint64_t first = ((const live_block *)a)->address;
    uint64_t second = ((const live_block *)b)->address;
    return (first > second) - (first < second);
}

static void locate_mapping(uint64_t start, table_value mapping, void *context) {
    location_search *search = context;
    live_block wanted = {.address = (uintptr_t)memory_in(mapping)};
    const live_block *found =
        bsearch(&wanted, search->blocks, search->count, sizeof wanted, by_key);
    if (found)
        search->addresses[found - search->blocks] = start;
}

void physical_locate(live_block *blocks, size_t count) {
    location_search search = {blocks, count, count ? calloc(count, sizeof(uint64_t)) : NULL};
    if (!search.addresses)
        return;
    qsort(blocks, count, sizeof *blocks, by_key);
    table_scan(&by_mapping, locate_mapping, &search);
    for (size_t i = 0; i < count; i++)
        if (search.addresses[i])
            blocks[i].address = search.addresses[i];
    free(search.addresses);
}
