// Keeps our work at exit from setting off faults of CPython's. Each needs a daemon thread that is
// waiting for the GIL as the interpreter ends, and is rare in a program that exits promptly.
//
//  1. Threads queue for the GIL while we hold it. One may have stdout's lock, which aborts the last
//     flush. Before 3.10.8 one may end while it is asking for the GIL, which hangs the main thread.
//     So they get time to finish what they were kept from.
//  2. Before 3.14 such a thread may read its own state, or the interpreter's, after it is freed. It
//     gets the time to, as the process lives on until the report is written. So those are kept.
//     tracemalloc puts back its own saved allocator as it stops, and then the interpreter's goes.
#include "bridge/module.h"

#include <stdlib.h>

#include "heap/gil.h"
#include "heap/interpreter.h"

enum { CATCH_UP_US = 5000 };

// In every supported release, though not in the stable ABI.
typedef struct {
    void *context;
    void *malloc, *calloc, *realloc;
    void (*free)(void *context, void *block);
} python_allocator;
enum { RAW_DOMAIN = 0 };
PyAPI_FUNC(void) PyMem_GetAllocator(int domain, python_allocator *allocator);
PyAPI_FUNC(void) PyMem_SetAllocator(int domain, python_allocator *allocator);

static void (*real_free)(void *context, void *block);
static void **kept;
static size_t kept_count;

static void free_unless_kept(void *context, void *block) {
    for (size_t i = 0; i < kept_count; i++)
        if (kept[i] == block)
            return;
    real_free(context, block);
}

static void keep_states(void) {
    PyInterpreterState *interpreter = PyInterpreterState_Get();
    // A native thread may join the list meanwhile, without the GIL.
    PyThreadState *first = PyInterpreterState_ThreadHead(interpreter);
    size_t threads = 0;
    for (PyThreadState *thread = first; thread; thread = PyThreadState_Next(thread))
        threads++;
    if (kept || !(kept = (void **)calloc(threads + 1, sizeof *kept)))
        return;
    kept[kept_count++] = interpreter;
    for (PyThreadState *thread = first; thread && threads--; thread = PyThreadState_Next(thread))
        kept[kept_count++] = thread;

    // Only one pointer changes, so a thread that allocates meanwhile sees a whole allocator.
    python_allocator allocator;
    PyMem_GetAllocator(RAW_DOMAIN, &allocator);
    real_free = allocator.free;
    allocator.free = free_unless_kept;
    PyMem_SetAllocator(RAW_DOMAIN, &allocator);
}

void daemon_threads_prepare_exit(void) {
    if (gil_has_one_thread())
        return;
    gil_nap(CATCH_UP_US);
    if (interpreter_minor() < 14)
        keep_states();
}
