// The calling thread's C and C++ frames.
#pragma once

#include "ledger/sites.h"

enum { NATIVE_MOST_FRAMES = 64 };

typedef struct {
    int depth;
    void *addresses[NATIVE_MOST_FRAMES];
} native_stack;

// Takes at most `limit` frames, gpuleak's own among them. Empty if libunwind is not loaded.
void native_capture(native_stack *stack, int limit);

// Mixes the stack into `key`. Equal keys mean equal stacks, even across dlclose.
uint64_t native_key(uint64_t key, const native_stack *stack);

// Writes the frames outside gpuleak, stopping at the module that holds `stop_within` if that is
// not NULL. Returns their number, or -1 when there is no memory.
int native_describe(const native_stack *stack, const void *stop_within, site_frame **frames);

// After a dlclose that unloaded something.
void native_forget_unloaded(void);
