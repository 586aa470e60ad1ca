// Records what happens to a device as a whole: its first use, and running out of memory.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "driver/device.h"
#include "ledger/sites.h"

// True the first time that it is asked about a device.
bool devices_is_new(int device);

// Also opens the journal, so that a process is known to have used a GPU even if it is killed.
void devices_record_space(int device, device_space space, const char *uuid);

// Zero if it is not known. Under the boundary lock.
int64_t devices_total(int device);

// The live bytes that the allocator's own figure should give. A negative device is the CPU.
int64_t devices_handed_out(allocator_id owner, int device);

// `place` is the site of the request that failed, and may be NULL.
void devices_record_out_of_memory(int device, uint64_t requested, const site *place,
                                  uint32_t number, device_space space);

// A failure's advice depends on it. The environment cannot tell: a program may switch them on by a
// call, or set the variable too late.
void devices_note_expandable_segment(void);

// The device of the latest failure that was recorded. Under the boundary lock.
int devices_last_full(void);

// The agent has asked PyTorch to call it right after each of PyTorch's failures. It then names the
// holders and asks for the report, which would otherwise be printed without them.
void devices_defer_to_agent(void);

// Whether a failure still waits for its holders to be named. Asking clears it.
bool devices_take_unexplained_failure(void);
