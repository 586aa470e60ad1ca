// Journals each total's peak, and asks the agent for a search in the statement that reaches it.
//
// No search can run at a peak, which may last for microseconds on autograd's thread. But a program
// that repeats itself comes to the same statement again, with the same variables.
#pragma once

#include "ledger/sites.h"

// These four are for under the boundary lock, with the journal open. They queue what has changed.
void peaks_at_checkpoint(memory_kind memory, int device);
void peaks_at_run_end(void);
void peaks_at_exit(void);
void peaks_at_failure(int device, uint32_t site_id, uint32_t owner);

// A hook whose allocation is from this site calls peaks_arrive. Zero if none is awaited.
extern _Atomic uint32_t peaks_awaited_site;
void peaks_arrive(void);

// For the agent: see _gpuleak.pyi. The caller frees the rows.
peak_row *peaks_read(bool at_failure, peak_facts *facts, size_t *count);
bool peaks_take_search(void);
