// What every hook does once the real call has succeeded or failed.
#pragma once

#include "agent_interface.h"
#include "ledger/ledger.h"
#include "runs/devices.h"

#define EXPORTED __attribute__((visibility("default")))

// These keep errno. The first is for PyTorch: see ledger_add_tensor.
void record_tensor(uint64_t address, uint64_t size, site_kind kind);
void record_allocation(ledger_layer layer, uint64_t key, uint64_t size, site_kind kind);

// For memory that takes effect away from the stack that asked for it.
void record_allocation_at(ledger_layer layer, uint64_t key, uint64_t size, uint32_t place);

// The same, but it ends no window.
void record_enter(ledger_layer layer, uint64_t key, uint64_t size, uint32_t place);

// If the driver's block at this address has the trait, takes it out of the ledger, and gives what
// it is to be entered as in its new role. False if it stays.
bool record_take_to_recast(uint64_t address, role_trait trait, memory_role role,
                           table_value *block);

// Ignored if the request came from a pool, which will empty its cache and try again.
void record_out_of_memory(uint64_t size, site_kind kind, device_space space);

// In Python, a failed request of an allocator that `confirms_failures` is recorded only as its
// error ends. If memory has been freed by then, as by spilling, it waits: it is dropped once the
// request succeeds, and recorded at the next other failure or boundary. So hooks note each free
// beforehand.
void record_end_error(void);
void record_confirm_failure(void);
void record_note_free(void);
void record_note_block_free(uint64_t address);

thread_activity record_activity(void);

// Counts a live allocation as though this thread had made it now. If another thread frees it during
// this very call, it stays in the ledger, so this is for rare moments and for memory that is held.
void record_hand_over(uint64_t address);
