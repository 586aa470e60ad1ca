#include "stack/backward.h"

#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "ledger/sites.h"
#include "support/hot_path.h"
#include "support/per_process.h"
#include "support/thread_local.h"

static HOT_DATA backward_waiters waiting;
static THREAD_LOCAL uint64_t own_term;
static THREAD_LOCAL backward_caller lent;

enum { COUNT_SHIFT = SITE_ID_BITS + RUN_BITS };

uint64_t backward_add_waiter(backward_waiters *all, backward_caller caller) {
    uint64_t term = UINT64_C(1) << COUNT_SHIFT | (uint64_t)caller.run << SITE_ID_BITS | caller.site;
    // Releases the site to the acquire in backward_sole_waiter.
    atomic_fetch_add_explicit(all, term, memory_order_release);
    return term;
}

void backward_remove_waiter(backward_waiters *all, uint64_t term) {
    if (term)
        atomic_fetch_sub_explicit(all, term, memory_order_relaxed);
}

backward_caller backward_sole_waiter(backward_waiters *all) {
    uint64_t sum = atomic_load_explicit(all, memory_order_acquire);
    if (USUALLY(sum >> COUNT_SHIFT != 1))
        return (backward_caller){0};
    return (backward_caller){.run = sum >> SITE_ID_BITS & ((1U << RUN_BITS) - 1),
                             .site = sum & ((1U << SITE_ID_BITS) - 1)};
}

static THREAD_LOCAL enum { UNKNOWN, NO, YES } is_autograds;

void backward_thread_starts(void) {
    is_autograds = YES;
}

// From PyTorch 2.3 its threads have a name, which the threads that they start inherit.
RARE_PATH static void read_thread_name(void) {
    char name[16] = "";
    prctl(PR_GET_NAME, name);
    is_autograds = strncmp(name, "pt_autograd", strlen("pt_autograd")) == 0 ? YES : NO;
}

static bool on_autograd_thread(void) {
    if (is_autograds == UNKNOWN)
        read_thread_name();
    return is_autograds == YES;
}

void backward_enter(backward_caller caller) {
    if (on_autograd_thread()) // A checkpoint's inner pass, on behalf of the same caller.
        return;
    backward_leave();
    own_term = backward_add_waiter(&waiting, caller);
}

void backward_leave(void) {
    backward_remove_waiter(&waiting, own_term);
    own_term = 0;
}

void backward_lend(backward_caller caller) {
    lent = caller;
}

backward_caller backward_borrow(void) {
    backward_caller sole = backward_sole_waiter(&waiting);
    return RARELY(sole.site) && on_autograd_thread() ? sole : lent;
}

static PER_PROCESS _Atomic int64_t passes;
static PER_PROCESS _Atomic int64_t updates;
static PER_PROCESS atomic_bool held;
static PER_PROCESS atomic_int at_gate;
static THREAD_LOCAL bool holding; // A finalizer may run a backward pass as the search ends.

void backward_pass_gate(void) {
    enum { PATIENCE_MS = 60000 }; // Twice a search's own limit.
    passes++;
    if (!held || holding)
        return;
    at_gate++;
    for (int waited = 0; held && waited < PATIENCE_MS; waited++)
        usleep(1000);
    at_gate--;
}

HOT_DATA atomic_bool backward_running;

int64_t backward_count(void) {
    return passes;
}

void backward_count_pass(void) {
    passes++;
}

void backward_count_update(void) {
    updates++;
}

int64_t backward_updates(void) {
    return updates;
}

bool backward_hold(bool hold) {
    holding = atomic_exchange(&held, hold) != hold && hold;
    return holding;
}

int backward_waiting(void) {
    return at_gate;
}

void backward_after_fork(void) {
    waiting = own_term = 0;
    lent = (backward_caller){0};
    backward_running = false;
}
