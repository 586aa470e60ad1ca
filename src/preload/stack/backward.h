// PyTorch runs a GPU backward pass on threads of its own, which have neither the user's frames nor
// a run. They borrow both from the thread that is waiting in backward(). TensorFlow's threads are
// lent theirs: see allocators/tensorflow_threads.h.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint32_t run;
    uint32_t site; // Zero when there is nothing to borrow.
} backward_caller;

// The threads that wait for one engine: the sum of one term for each, which has a count of one
// above its run and site. When the count is one, the sum is that thread's term.
typedef _Atomic uint64_t backward_waiters;

// Returns the term.
uint64_t backward_add_waiter(backward_waiters *all, backward_caller caller);
void backward_remove_waiter(backward_waiters *all, uint64_t term);

// Empty unless there is exactly one: with two, an allocation could belong to either.
backward_caller backward_sole_waiter(backward_waiters *all);

// Called on each of autograd's threads, before its first task.
void backward_thread_starts(void);

void backward_enter(backward_caller caller);

// Harmless outside a backward pass. An exception skips it, so the end of a run calls it too.
void backward_leave(void);

// Until the next call, this is what the thread borrows.
void backward_lend(backward_caller caller);

// What was lent to this thread. On one of autograd's, the sole waiter.
backward_caller backward_borrow(void);

// Each backward pass calls this first, without the GIL. It is counted as a step, and waits for as
// long as a search reads the graphs that it would free.
void backward_pass_gate(void);
int64_t backward_count(void);

// For a framework whose passes the agent counts, and which need not wait.
void backward_count_pass(void);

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
