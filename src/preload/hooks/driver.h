// What the handlers of the driver's functions share.
#pragma once

#include "driver/ask.h"
#include "hooks/driver_table.h"
#include "hooks/record.h"

// Records the outcome of a request for memory. `key` is read only after success.
CUresult driver_record(CUresult result, ledger_layer layer, uint64_t key, uint64_t size,
                       site_kind kind);

// Whether the program has begun to exit. Known from its first allocation on.
bool driver_is_exiting(void);
