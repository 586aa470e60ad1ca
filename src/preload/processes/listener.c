#include "processes/listener.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/process.h"
#include "support/per_process.h"
#include "support/settings.h"

// Whoever makes it CHANGING has the other fields to itself, and the thread only reads them.
typedef enum { ABSENT, CHANGING, RUNNING } listener_state;

static PER_PROCESS struct {
    _Atomic listener_state state;
    atomic_bool must_leave;
    atomic_bool first_thread_ended;
    pthread_t thread;
    mailbox *box;
    int64_t (*on_waking)(void);
} listener;

static int count_threads(void) {
    process_status status = {0};
    process_read_status(settings.pid, &status);
    return status.threads;
}

static bool claim(listener_state from) {
    return listener.state == from &&
           atomic_compare_exchange_strong(&listener.state, &from, CHANGING);
}

static void *listen_for_rings(void *unused) {
    (void)unused;
    prctl(PR_SET_NAME, "gpuleak");
    for (;;) {
        uint32_t rings = listener.box->rings; // First, so that no later ring is slept through.
        if (listener.must_leave || listener.first_thread_ended)
            break;
        mailbox_await_ring(listener.box, rings, listener.on_waking());
    }
    listener.box->has_listener = false;
    return NULL;
}

static bool start_thread(void) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&listener.thread, NULL, listen_for_rings, NULL) == 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return started;
}

void listener_start(mailbox *box, int64_t (*on_waking)(void)) {
    if (listener.first_thread_ended || !claim(ABSENT))
        return;
    listener.box = box;
    listener.on_waking = on_waking;
    listener.must_leave = false;
    box->has_listener = count_threads() > 1 && start_thread();
    listener.state = box->has_listener ? RUNNING : ABSENT;
}

static void stop(void) {
    while (listener.state == CHANGING)
        sched_yield();
    if (!claim(RUNNING))
        return;
    listener.must_leave = true;
    mailbox_ring(listener.box);
    pthread_join(listener.thread, NULL);
    listener.state = ABSENT;
}

// After pthread_exit in main, a process lasts for as long as any thread does.
static void on_first_thread_ending(void *unused) {
    (void)unused;
    listener.first_thread_ended = true;
    stop();
}

void listener_note_first_thread(void) {
    static pthread_key_t key;
    static bool has_key;
    has_key = has_key || pthread_key_create(&key, on_first_thread_ending) == 0;
    listener.first_thread_ended = !has_key || pthread_setspecific(key, &key) != 0;
}

void listener_after_fork(void) {
    enum { PATIENCE = 100, PAUSE_US = 100 };
    int saved_errno = errno;
    if (listener.state == RUNNING && count_threads() <= 2) {
        stop();
        // The kernel counts a thread for a moment after it has been joined.
        for (int waits = 0; waits < PATIENCE && count_threads() > 1; waits++)
            usleep(PAUSE_US);
    }
    errno = saved_errno;
}
