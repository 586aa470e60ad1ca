#include "processes/listener.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "support/per_process.h"
#include "support/settings.h"

// Nothing tells it when the last of the program's other threads ends, so it looks this often.
enum { LONGEST_SLEEP_US = 200000 };

// Whoever makes it CHANGING has the other fields to itself, but for the two that the thread sets.
// It is RUNNING until it has been joined.
typedef enum { ABSENT, CHANGING, RUNNING } listener_state;

static PER_PROCESS struct {
    _Atomic listener_state state;
    atomic_bool must_leave;
    atomic_bool first_thread_ended;
    pthread_t thread;
    _Atomic pid_t thread_id; // Set by the thread.
    atomic_bool has_left;    // Likewise.
    mailbox *box;
    int64_t (*on_waking)(void);
} listener;

// It opens nothing, as a descriptor of ours would change the number of the program's next.
static int count_threads(void) {
    struct stat folder;
    return stat("/proc/self/task", &folder) == 0 ? (int)folder.st_nlink - 2 : 0;
}

static bool claim(listener_state from) {
    return listener.state == from &&
           atomic_compare_exchange_strong(&listener.state, &from, CHANGING);
}

static void *listen_for_rings(void *unused) {
    (void)unused;
    prctl(PR_SET_NAME, "gpuleak");
    listener.thread_id = (pid_t)syscall(SYS_gettid);
    for (;;) {
        uint32_t rings = listener.box->rings; // First, so that no later ring is slept through.
        if (listener.must_leave || listener.first_thread_ended || count_threads() <= 2)
            break;
        int64_t pause = listener.on_waking();
        mailbox_await_ring(listener.box, rings,
                           pause < LONGEST_SLEEP_US ? pause : LONGEST_SLEEP_US);
    }
    listener.box->has_listener = false;
    listener.has_left = true;
    return NULL;
}

// The kernel counts a thread for a moment after it has been joined.
static void join_thread(void) {
    enum { PATIENCE = 10000, PAUSE_US = 100 };
    pthread_join(listener.thread, NULL);
    for (int waits = 0;
         waits < PATIENCE && syscall(SYS_tgkill, settings.pid, listener.thread_id, 0) == 0; waits++)
        usleep(PAUSE_US);
}

// While it is CHANGING, and there is no thread.
static void start_if_beside_others(void) {
    listener.must_leave = listener.has_left = false;
    listener.box->has_listener = true; // Before the thread can say otherwise.
    bool started = !listener.first_thread_ended && count_threads() > 1 &&
                   thread_start(&listener.thread, listen_for_rings);
    if (!started)
        listener.box->has_listener = false;
    listener.state = started ? RUNNING : ABSENT;
}

void listener_start(mailbox *box, int64_t (*on_waking)(void)) {
    if (listener.has_left && claim(RUNNING)) {
        if (!listener.has_left) { // Another thread has started it again since.
            listener.state = RUNNING;
            return;
        }
        join_thread();
    } else if (!claim(ABSENT)) {
        return;
    }
    listener.box = box;
    listener.on_waking = on_waking;
    start_if_beside_others();
}

// Returns whether there was a thread. If so, it is left CHANGING.
static bool dismiss(void) {
    while (!claim(RUNNING)) {
        if (listener.state == ABSENT)
            return false;
        sched_yield();
    }
    listener.must_leave = true;
    mailbox_ring(listener.box);
    join_thread();
    return true;
}

static void stop(void) {
    if (dismiss())
        listener.state = ABSENT;
}

long listener_call_without(long number, long first, long second) {
    int saved_errno = errno;
    // A child of vfork shares this memory, and has none of the threads.
    bool was_there = settings.pid == getpid() && dismiss();
    errno = saved_errno;
    long result = syscall(number, first, second);
    saved_errno = errno;
    if (was_there)
        start_if_beside_others();
    errno = saved_errno;
    return result;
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
    int saved_errno = errno;
    if (listener.state == RUNNING && count_threads() <= 2)
        stop();
    errno = saved_errno;
}
