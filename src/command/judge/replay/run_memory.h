// Follows each run's memory from run to run, and cuts it into slices by holder and by the
// time it was freed. Each step costs what it changes, so a sweep is judged in linear time.
//
// A run's memory counts from the moment that a later run has allocated more than the tolerance, or
// the program has ended.
#pragma once

#include "judge/replay/process.h"

void run_memory_start(process *one);
void run_memory_begin_run(process *one, int64_t time_us);
void run_memory_end_run(process *one, size_t number, bool soft);
void run_memory_change(process *one, size_t number, size_t site, int64_t count, int64_t bytes);

// A search's shares take effect when runs' memory is next counted, so garbage that is collected
// before then is never counted as carried.
void run_memory_begin_search(process *one);
void run_memory_add_share(process *one, size_t number, share part);

void run_memory_carry(process *one, run_history *current);
void run_memory_exit(process *one);

// After the last record: slices what is still live.
void run_memory_finish(process *one);
