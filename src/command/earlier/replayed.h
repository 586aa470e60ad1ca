// What stands in for the records that a journal of an earlier release lacks. The judge asks here.
#pragma once

#include "judge/replay/process.h"

// Host memory had no journal of its own, and only its resident pages were in each checkpoint. Call
// it once the checkpoint has been added.
void earlier_add_host_sample(process *one, const checkpoint_record *told);

// There was no record of the peak, but only each window's figure, or each run's.
profile earlier_peak(const process *one, const gauge *total);

// The agent listed the holders at a failed request itself. False if the journal has no such list.
bool earlier_list_holders(report_failure *entry, const memory_failure *failure, arena *kept);

// Memory for which no holder was found then was known by its stack. A rule for that still names it.
void earlier_add_stack_aliases(report_finding *finding, process *one, const holder_record *keeper,
                               slice_list slices);

// The first release had no checkpoints, so its journals do not say whether the work grew.
static inline bool earlier_lacks_checkpoints(const process *one) {
    return !one->latest_us;
}

// Nor did it keep books, or find holders for reserve.
bool earlier_lacks_books(const process *one);
