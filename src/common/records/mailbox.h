// How `gpuleak why` reaches a running process. Each process that has a journal shares this with
// its own user, as a System V segment that is already marked for removal. That takes no descriptor,
// file, port or signal, and it goes at exec or exit. Only numbers pass through it: the answer is
// written to the journal.
//
// The asker adds one to `asked`, and rings until `answered` has caught up. Each ring is good for
// one attempt, so a process never keeps trying for an asker who has gone.
#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/identity.h"

// A change to the struct needs a new one.
#define MAILBOX_MAGIC UINT64_C(0x316b61656c757067)

typedef struct {
    _Atomic uint64_t magic; // Set last.
    identity owner;
    identity first; // Of its sweep.
    char journal[PATH_MAX];

    // By the asker.
    _Atomic uint32_t rings; // A futex.
    _Atomic uint64_t asked;

    // By the owner. Each is the value that `asked` had.
    _Atomic uint64_t heard;
    _Atomic uint64_t searching;
    _Atomic uint64_t answered;
    atomic_bool has_listener;
} mailbox;

static inline void mailbox_ring(mailbox *box) {
    box->rings++;
    syscall(SYS_futex, &box->rings, FUTEX_WAKE, 1, NULL, NULL, 0);
}

// May return early.
static inline void mailbox_await_ring(mailbox *box, uint32_t rings_so_far, int64_t microseconds) {
    struct timespec limit = {microseconds / 1000000, microseconds % 1000000 * 1000};
    syscall(SYS_futex, &box->rings, FUTEX_WAIT, rings_so_far, &limit, NULL, 0);
}
