// Tells, from who asked for it, whether a driver's block backs a framework's pool.
#pragma once

#include "ledger/sites.h"

// Blocks asked for by a library whose path contains `module` are reserve from now on. If gpuleak
// cannot see into that pool, `blind_spot` says so and how to open it: the first such block then
// leaves the sweep unjudged. Otherwise it is NULL. Both strings are copied.
bool pools_declare(const char *module, const char *blind_spot);

// `asked` is ROLE_BLOCK or ROLE_STREAM_BLOCK, and `frames` are the block's native frames.
memory_role pools_role_of(memory_kind memory, memory_role asked, site_frame *const *frames,
                          int depth);

// Changes with each declaration, so that cached answers can be told apart.
uint64_t pools_epoch(void);
