// The GIL is a flag under a mutex. A thread needs that mutex to take the GIL, to ask for it and to
// release it. So the thread that reserves the GIL keeps the mutex, which it makes recursive for as
// long: its own releases and takings go through, and any other thread's wait, wherever they come
// from. A longer switch interval would not do, as libraries release the GIL of their own accord.
//
//  1. The mutex is recursive only while the reserving thread owns it. Any other thread therefore
//     unlocks it as a plain one, whichever kind it saw as it began to wait.
//  2. The GIL is held as it is reserved, so that thread never waits for it.
#include "heap/gil.h"

#include "heap/interpreter.h"

#include <pthread.h>

// In every supported release, though not in the stable ABI.
extern char _PyRuntime[]; // NOLINT(*-reserved-identifier,cert-dcl*)
PyAPI_FUNC(PyInterpreterState *) PyInterpreterState_Main(void);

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

static bool is_held_here(const gil_state *state) {
    return state->last_holder == PyThreadState_Get() && state->locked == 1 &&
           state->interval_us >> LONGEST_INTERVAL_BITS == 0 &&
           state->mutex.__data.__kind == PTHREAD_MUTEX_TIMED_NP;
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

void gil_reserve(void) {
    pthread_mutex_lock(&gil->mutex);
    gil->mutex.__data.__count = 1;
    gil->mutex.__data.__kind = PTHREAD_MUTEX_RECURSIVE_NP;
}

void gil_unreserve(void) {
    gil->mutex.__data.__kind = PTHREAD_MUTEX_TIMED_NP;
    gil->mutex.__data.__count = 0;
    pthread_mutex_unlock(&gil->mutex);
}

bool gil_is_idle(void) {
    return !gil->locked && gil->mutex.__data.__count == 1;
}
