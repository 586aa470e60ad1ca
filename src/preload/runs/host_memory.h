// Follows the host memory that is not tensors. While that is flat, it is only read and remembered.
// Once it has risen, its samples are journaled, and it is split now and then: by the library into
// what malloc and the kernel say, and by the agent into holders.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Under the boundary lock, at a checkpoint or a run's end. `busy` is as in a
// checkpoint. The caller passes on what is pending.
void host_memory_sample(const int64_t *busy, size_t count);
void host_memory_end_run(bool is_soft);

// A worker has been sent a task. That is its work, if it allocates no tensors.
void host_memory_count_task(void);

// For the listener. An old job's windows are long, and memory may run out within one.
void host_memory_pass_time(void);

// What the process gains between a call with true and one with false is gpuleak's, and no growth.
void host_memory_search_tensors(bool begins);

// The agent's search is of the moment between these two, and `line` is its record. The first says
// whether the ledger's tensors are judged in this process, and so are left out.
bool host_memory_begin_search(bool at_exit);
void host_memory_end_search(const char *line);
