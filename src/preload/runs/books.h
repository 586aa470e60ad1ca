// Journals the books: for each GPU, the driver's figure for this process beside what the hooks
// account for. NVML takes most of a millisecond, so each occasion has a lengthening schedule.
//
// None of these is for under the boundary lock.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Now. It may open NVML, so it is not for hooks.
void books_take(void);

// The same, if it is due now that this run is ending.
void books_after_run(uint32_t number);

// For `gpuleak why`, from any thread or a hook. These are shown, and never judged.
void books_take_for_question(bool may_wait);

// The same, if it is due by the clock: memory that no hook sees brings on no checkpoint. It is for
// the listener, and returns the microseconds until it should be called again.
int64_t books_pass_time(void);

// For hooks, and these wait for no other thread's books.
void books_count_checkpoint(unsigned gauge);
void books_count_object(void);
