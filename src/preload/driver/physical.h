// Follows cuMemCreate's memory, which lives until its handle is released, its last mapping is
// gone and its exports are closed, in any order. The address of its `physical` is its key in the
// ledger, since the driver may reuse a handle that is still mapped.
#pragma once

#include "agent_interface.h"
#include "driver/api.h"

typedef struct physical physical;

// NULL when there is no memory. It leaves the ledger by itself, but the caller must enter it.
physical *physical_create(memory_handle handle);

// The program has been given one more reference to what is mapped at this address.
void physical_retain(memory_handle handle, uint64_t address);

// These bracket the driver's release, since another thread may be given the handle at once.
typedef struct {
    physical *memory; // NULL for memory that another process made.
    bool was_last;
} physical_release;
physical_release physical_begin_release(memory_handle handle);
void physical_end_release(memory_handle handle, physical_release release, bool succeeded);

void physical_map(uint64_t address, uint64_t size, memory_handle handle);

// The range may cover several mappings that lie end to end.
void physical_unmap(uint64_t address, uint64_t size);

// One more descriptor keeps it, until physical_close_export. NULL if another process made it.
physical *physical_export(memory_handle handle);
void physical_close_export(physical *memory);

// Its size shared among its exports, if it is on this device and nothing else keeps it.
int64_t physical_kept_by_one_export(const physical *memory, int device);

// Gives each such block the address of one of its mappings, by which the program knows it. The list
// is reordered.
void physical_locate(live_block *blocks, size_t count);
