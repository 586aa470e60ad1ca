// Counts CUDA's own objects by the stack that made them. The driver does not say what one takes, so
// they have no size here: the judge holds their numbers against the remainder of the books.
#pragma once

#include "driver/api.h"
#include "ledger/ledger.h"

// Under this thread's stack. False if it is not one that can be counted.
bool objects_add(const void *made, memory_role role, int device);

// Call it before the real function, since another thread may be given the handle at once.
bool objects_take(const void *handle, table_value *object);
void objects_put_back(const void *handle, table_value object);

// As objects_take, but it waits until no pool is being visited.
bool objects_take_to_destroy(const void *handle, table_value *object);

void objects_end_context(CUcontext context);

// Whether there has ever been one.
bool objects_has_made(memory_role role);

// How many modules and libraries of kernels there have ever been.
int64_t objects_modules_loaded(void);

// Those that were made for this device. None is destroyed meanwhile.
void objects_each_pool(int device, void (*visit)(CUmemoryPool pool, void *context), void *context);
