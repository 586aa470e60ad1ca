#include "runs/state.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include "ledger/ledger.h"
#include "support/blind_spots.h"
#include "support/per_process.h"

enum { CHUNK_BITS = 12, CHUNK_SIZE = 1 << CHUNK_BITS };

static PER_PROCESS pthread_mutex_t lock; // To glibc, zeroes are an open lock.
static PER_PROCESS bool finished;

// Runs never move, so hooks can use them while more are added.
static _Atomic(run *) chunks[1 << (RUN_BITS - CHUNK_BITS)];

void state_lock(void) {
    pthread_mutex_lock(&lock);
}

bool state_try_lock(void) {
    return pthread_mutex_trylock(&lock) == 0;
}

void state_unlock(void) {
    pthread_mutex_unlock(&lock);
}

bool state_lock_at_exit(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    return pthread_mutex_timedlock(&lock, &deadline) == 0;
}

run *state_begun_run(uint32_t number) {
    if (number == RUN_SETUP || number >= RUN_UNKNOWN)
        return NULL;
    run *chunk = atomic_load(&chunks[number >> CHUNK_BITS]);
    return chunk ? &chunk[number % CHUNK_SIZE] : NULL;
}

run *state_run(uint32_t number) {
    if (number == RUN_SETUP || number >= RUN_UNKNOWN)
        return NULL;
    if (!state_begun_run(number))
        atomic_store(&chunks[number >> CHUNK_BITS], (run *)calloc(CHUNK_SIZE, sizeof(run)));
    run *found = state_begun_run(number);
    if (found)
        found->number = number;
    else
        blind_spot_no_memory();
    return found;
}

void state_finish(void) {
    finished = true;
}

bool state_is_finished(void) {
    return finished;
}

side state_counted_side(void) {
    return ledger_has_seen_gpu() ? SIDE_GPU : SIDE_CPU;
}

void state_after_fork(void) {
    for (size_t i = 0; i < sizeof chunks / sizeof *chunks && chunks[i]; i++)
        free(atomic_exchange(&chunks[i], NULL));
}
