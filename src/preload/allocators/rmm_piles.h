// Pools can pile up, as when each run makes one and a buffer of each is kept. What is idle in such
// a pool is entered as ROLE_HELD, until the pool is used again or gives back a block. It is then
// judged and searched for like any allocation. Its blocks stay reserve.
#pragma once

#include <stdint.h>

// `pool` is the C++ object that has handed out this address.
void rmm_piles_note_use(uint64_t pool, uint64_t address);

// The driver has taken back this block.
void rmm_piles_note_free(uint64_t address);
