// Checks that a block which PyTorch's allocator takes from the driver is a segment of its cache.
//
// The allocator reports a tensor at the start of each new segment, on the same thread and before it
// returns. With its cache switched off, other code of its asks for each tensor and reports nothing,
// and such a block cannot be given back. So the code that asks is believed from its first report
// on. If it asks a second time without one, its blocks are judged like any other allocation.
#pragma once

#include "ledger/ledger.h"
#include "support/hot_path.h"
#include "support/thread_local.h"

// Right after this thread has put any block in the ledger.
void segments_note(ledger_layer layer, uint64_t key);

// Before the block leaves the ledger.
void segments_note_free(uint64_t address);

// While this is set, the thread passes its next tensor on a GPU to segments_confirm.
extern THREAD_LOCAL bool segments_awaits_report;
RARE_PATH void segments_confirm(uint64_t address);
