#include "ledger/threads.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

THREAD_LOCAL thread_record *this_thread;

static _Atomic(thread_record *) first;
static pthread_key_t exit_key;
static bool has_exit_key;
static bool forked_in_capture;
static pthread_once_t exit_key_once = PTHREAD_ONCE_INIT;

// A later destructor that allocates claims a record again, and so is released again.
static void release(void *record) {
    if (record != this_thread) // It was claimed before a fork.
        return;
    this_thread = NULL;
    atomic_store(&((thread_record *)record)->owned, false);
}

static void create_exit_key(void) {
    has_exit_key = pthread_key_create(&exit_key, release) == 0;
}

static thread_record *claim(void) {
    thread_record *record = threads_first();
    while (record && (atomic_load(&record->owned) || atomic_exchange(&record->owned, true)))
        record = record->next;
    if (!record) {
        record = aligned_alloc(_Alignof(thread_record), sizeof *record);
        if (!record)
            return NULL;
        memset(record, 0, sizeof *record);
        python_chains_clear(&record->chains);
        record->owned = true;
        record->next = threads_first();
        while (!atomic_compare_exchange_weak(&first, &record->next, record)) {
        }
    }
    pthread_once(&exit_key_once, create_exit_key);
    if (has_exit_key)
        pthread_setspecific(exit_key, record);
    record->error_number = &errno;
    return record;
}

thread_record *threads_claim(void) {
    int saved_errno = errno;
    this_thread = claim();
    errno = saved_errno;
    return this_thread;
}

thread_record *threads_first(void) {
    return atomic_load(&first);
}

// The old records are abandoned: their owners may have been part-way through a change.
void threads_after_fork(void) {
    for (const thread_record *record = threads_first(); record; record = record->next)
        forked_in_capture |= record->capturing;
    atomic_store(&first, NULL);
    this_thread = NULL;
}

bool threads_forked_in_capture(void) {
    return forked_in_capture;
}
