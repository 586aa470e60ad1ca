// Every live allocation of this process, and how much of each kind of memory is in use.
#pragma once

#include "ledger/sites.h"
#include "ledger/table.h"

// Separate tables, because a tensor has the same address as the driver's block that it starts.
typedef enum {
    LAYER_TENSORS, // What a framework hands out, by address.
    LAYER_BLOCKS,  // What the driver hands out, by address.
    LAYER_HANDLES, // CUDA arrays and physical memory, which have no address.
    LAYER_CENSUS,  // What the agent has listed, by address. An entry may outlast its array.
    LAYER_COUNT,
} ledger_layer;

void ledger_add(ledger_layer layer, uint64_t key, table_value allocation);

// Call it before the real free, since another thread may be given the address at once. If that
// free fails, hand `allocation` back to ledger_add.
bool ledger_remove(ledger_layer layer, uint64_t key, table_value *allocation);

// The same for PyTorch's tensors, and quicker. Calls about one GPU must not overlap, which the
// lock of its allocator ensures. Adding returns whether use is now the highest in this window.
bool ledger_add_tensor(uint64_t address, table_value allocation, site_kind kind);
void ledger_remove_tensor(uint64_t address, site_kind kind);

// Makes it another run's. Another thread may be freeing it. False if the key is absent.
bool ledger_move(ledger_layer layer, uint64_t key, uint32_t run);

const table *ledger_table(ledger_layer layer);

// Whether any memory of this kind was ever allocated, reserve included.
bool ledger_has_seen(memory_kind memory);

static inline bool ledger_has_seen_gpu(void) {
    return ledger_has_seen(MEMORY_DEVICE) || ledger_has_seen(MEMORY_PINNED);
}

// What is in use now, without reserve. `device` is 0 for host memory.
int64_t ledger_live(memory_kind memory, int device);

// The most that was in use since the last call, without reserve. `device` is 0 for host memory.
int64_t ledger_take_peak(memory_kind memory, int device);

// A stretch of one gauge's allocations. Reserve is left out.
typedef struct {
    int64_t work;  // How many allocations there had been by its end.
    int64_t floor; // The least that was in use during it.
    int64_t peak;
    int64_t phase_start; // The work by the time that the program last went on to new code.
} ledger_window;

// How many allocations there have been, of all kinds of memory.
int64_t ledger_work(void);

bool ledger_window_is_over(memory_kind memory, int device);

// Counts allocations that came and went unseen, and starts the floor afresh from what is in use.
void ledger_skip_work(memory_kind memory, int device, int64_t allocations);

// A site that follows a long time without a new one begins a phase, and ends the window.
void ledger_note_new_site(memory_kind memory, int device);

// Begins the next, which is then given its limits: it ends once the work, or the memory in use, is
// past these. Calls must not overlap.
ledger_window ledger_end_window(memory_kind memory, int device);
void ledger_limit_window(memory_kind memory, int device, int64_t work, int64_t ceiling);

// How many windows have ended since the allocation was made.
int ledger_age(table_value allocation);

// One more than the highest device that has been used.
int ledger_device_count(void);

// A forked child starts empty: what it inherited is its parent's to answer for.
void ledger_after_fork(void);
