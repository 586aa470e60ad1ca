// The state that each thread keeps for itself and that other threads must be able to reach.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "stack/python_key.h"
#include "support/hot_path.h"
#include "support/thread_local.h"

enum { NAMED_PLACES = 1024 };
typedef struct {
    uint64_t place; // See python_reader.
    struct site_frame *frame;
} named_place;

// Records are never freed. A thread that exits leaves its record, tally included, to a later one,
// so the list is as long as the most threads that ever allocated at once.
typedef struct thread_record {
    _Alignas(64) _Atomic(struct tally *) tally;
    struct tally *taken; // By a boundary, which has yet to see the thread let go of it.
    atomic_bool adding;
    atomic_bool capturing;
    atomic_bool owned;
    struct thread_record *next;
    int *error_number; // The owner's errno, without a call into libc.
    python_chains chains;
    named_place named[NAMED_PLACES];
} thread_record;

extern THREAD_LOCAL thread_record *this_thread;

// NULL when there is no memory. Keeps errno.
RARE_PATH thread_record *threads_claim(void);

static inline thread_record *threads_self(void) {
    return this_thread ? this_thread : threads_claim();
}

thread_record *threads_first(void);
void threads_after_fork(void);

// Whether this process was forked while another thread was capturing its stack. That thread may
// have held libunwind's lock or the loader's, and nothing will release them here.
bool threads_forked_in_capture(void);
