// The GIL is a flag under a mutex. A thread needs that mutex to take the GIL, to ask for it and to
// release it. So the thread that reserves the GIL keeps the mutex, made recursive: its own releases
// and takings go through, and any other thread's wait, wherever they come from. A longer switch
// interval would not do, as libraries release the GIL of their own accord.
//
//  1. A thread that began to lock it as a plain mutex cannot unlock it as a recursive one. So it
//     stays recursive for good only if it was made so while the interpreter had one thread.
//  2. Otherwise it is made plain again before it is unlocked. That is the last resort: glibc reads
//     the kind more than once as it locks, and aborts if this change falls between two readings.
//  3. The GIL is held as it is reserved, so that thread never waits for it.
#include "heap/gil.h"

#include "heap/interpreter.h"
#include "layout.h"

#include <pthread.h>
#include <stdatomic.h>

// In every supported release, though not in the stable ABI.
extern char _PyRuntime[]; // NOLINT(*-reserved-identifier,cert-dcl*)
PyAPI_FUNC(PyInterpreterState *) PyInterpreterState_Main(void);
PyAPI_FUNC(PyInterpreterState *) PyInterpreterState_Head(void);

// How struct _gil_runtime_state begins, from 3.10 to 3.15.
typedef struct {
    unsigned long interval_us;
    PyThreadState *last_holder;
    volatile int locked;
    unsigned long switches;
    pthread_cond_t released;
    pthread_mutex_t mutex;
} gil_state;

// It lies within so many bytes of the start of the runtime's state, or from 3.12 the interpreter's.
enum { RUNTIME_BYTES = 512, INTERPRETER_BYTES = 16384, LONGEST_INTERVAL_BITS = 40 };

static gil_state *gil;
static bool must_be_plain_again; // Under the mutex.

static bool is_held_here(const gil_state *state) {
    return state->last_holder == PyThreadState_Get() && state->locked == 1 &&
           state->interval_us >> LONGEST_INTERVAL_BITS == 0 &&
           (state->mutex.__data.__kind == PTHREAD_MUTEX_TIMED_NP ||
            state->mutex.__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP);
}

// Its place differs from release to release, and in some of them from build to build.
bool gil_find(void) {
    if (gil)
        return true;
    bool is_runtimes = interpreter_minor() < 12;
    char *start = is_runtimes ? _PyRuntime : (char *)PyInterpreterState_Main();
    size_t size = is_runtimes ? RUNTIME_BYTES : INTERPRETER_BYTES;
    gil_state *found = NULL;
    int count = 0;
    for (size_t at = 0; at + sizeof(gil_state) <= size; at += sizeof(void *)) {
        if (is_held_here((gil_state *)(start + at))) {
            found = (gil_state *)(start + at);
            count++;
        }
    }
    gil = count == 1 ? found : NULL;
    return gil != NULL;
}

// A thread is listed before it first locks the mutex. New interpreters come before the main one.
bool gil_has_one_thread(void) {
    PyInterpreterState *interpreter = PyInterpreterState_Main();
    PyThreadState *thread = PyThreadState_Get();
    return PyInterpreterState_Head() == interpreter &&
           PyInterpreterState_ThreadHead(interpreter) == thread && !PyThreadState_Next(thread);
}

void gil_reserve(void) {
    pthread_mutex_lock(&gil->mutex);
    must_be_plain_again = false;
    if (gil->mutex.__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP)
        return;
    gil->mutex.__data.__count = 1;
    gil->mutex.__data.__kind = PTHREAD_MUTEX_RECURSIVE_NP;
    atomic_thread_fence(memory_order_seq_cst); // A thread that is not listed yet will see that.
    must_be_plain_again = !gil_has_one_thread();
}

void gil_unreserve(void) {
    if (must_be_plain_again) {
        gil->mutex.__data.__kind = PTHREAD_MUTEX_TIMED_NP;
        gil->mutex.__data.__count = 0;
    }
    pthread_mutex_unlock(&gil->mutex);
}

void gil_prepare(void) {
    if (python_layout_of(interpreter_minor()) && gil_has_one_thread() && gil_find()) {
        gil_reserve();
        gil_unreserve();
    }
}

bool gil_is_idle(void) {
    return !gil->locked && gil->mutex.__data.__count == 1;
}

void gil_nap(unsigned microseconds) {
    PyThreadState *thread = PyEval_SaveThread();
    usleep(microseconds);
    PyEval_RestoreThread(thread);
}
