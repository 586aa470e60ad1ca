// Threads of ours in the user's process.
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

// It blocks all signals, so that they still go to the program's own threads.
static inline bool thread_start(pthread_t *thread, void *(*work)(void *)) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(thread, NULL, work, NULL) == 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return started;
}
