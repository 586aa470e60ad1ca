// What is known of a driver's block beyond the ledger's entry: the Python objects whose methods
// asked for it, and whether it was shared with another process. Tensors never come here.
#pragma once

#include "ledger/ledger.h"

// Right after this thread has put the block in the ledger.
void block_notes_add(ledger_layer layer, uint64_t key);

// The live blocks that back no pool, and all that were shared. The caller frees the list.
native_block *block_notes_list(size_t *count);
