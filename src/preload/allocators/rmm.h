// RMM, the allocator of RAPIDS. Its pool, arena and fixed-size resources are hooked where they hand
// out and take back memory, which all their users pass through, in Python or C++. Its other
// resources take each allocation straight from the driver, and need nothing here.
#pragma once

#include <stdint.h>

// Right after this thread has put a block in the ledger.
void rmm_note_block(uint64_t address);
