// PyTorch runs a GPU backward pass on threads of its own, which have neither the user's frames nor
// a run. They borrow both from the thread that is waiting in backward().
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint32_t run;
    uint32_t site; // Zero when there is nothing to borrow.
} backward_caller;

// Called on each of autograd's threads, before its first task.
void backward_thread_starts(void);

void backward_enter(backward_caller caller);

// Harmless outside a backward pass. An exception skips it, so the end of a run calls it too.
void backward_leave(void);

// Empty unless this is one of autograd's threads and exactly one thread is waiting: with two, an
// allocation could belong to either.
backward_caller backward_borrow(void);

// Each backward pass calls this first, without the GIL. It is counted as a step, and waits for as
// long as a search reads the graphs that it would free.
void backward_pass_gate(void);
int64_t backward_count(void);

// Set while the engine is at work.
extern atomic_bool backward_running;

static inline bool backward_is_running(void) {
    return atomic_load_explicit(&backward_running, memory_order_relaxed);
}

// The optimizers' steps, as the agent counts them. Those of one iteration are one.
void backward_count_update(void);
int64_t backward_updates(void);

// Closes that gate, or opens it. False if another thread has closed it.
bool backward_hold(bool hold);
int backward_waiting(void);

void backward_after_fork(void);
