// Calls the agent soon after a hook, or the listener, has asked for it. Neither can take the GIL or
// run Python.
//
// The main thread is reached by a pending call, between two of its own instructions. A server's
// main thread is often blocked for good, so work on any other gets a thread of ours, which lives
// only for the call. Thus no thread is started in a process that has none. The thread that asked
// for a search waits for it, as the main thread would.
#include "bridge/module.h"

#include <stdatomic.h>
#include <sys/syscall.h>

#include "base/thread.h"

enum { CLOSED = -1, PATIENCE_AT_EXIT_MS = 35000, LONGEST_WAIT_MS = 2000 };

// In every supported release, though not in the stable ABI. It needs no GIL.
PyAPI_FUNC(int) PyGILState_Check(void);

static PyObject *attend;
static PyObject *set_compiler; // Or NULL.

// The process that has a request under way, so that a forked child's is taken for none.
static _Atomic pid_t pending_in;
static _Atomic pid_t thread_in;

static atomic_bool workers_released; // For the rest of this call on our thread.
static _Thread_local bool is_own_thread;

static bool claim(_Atomic pid_t *request) {
    pid_t seen = *request;
    pid_t self = getpid();
    return seen != self && seen != CLOSED && atomic_compare_exchange_strong(request, &seen, self);
}

// torch.compile would trace the agent's frames, were this in a compiled region.
static int call_agent(void) {
    PyObject *compiler = set_compiler ? PyObject_CallFunction(set_compiler, "O", Py_None) : NULL;
    PyObject *result = !set_compiler || compiler ? PyObject_CallNoArgs(attend) : NULL;
    PyObject *error[3];
    PyErr_Fetch(&error[0], &error[1], &error[2]);
    Py_XDECREF(compiler ? PyObject_CallFunctionObjArgs(set_compiler, compiler, NULL) : NULL);
    PyErr_Restore(error[0], error[1], error[2]);
    Py_XDECREF(compiler);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

// An exception here is from one of the program's signal handlers, and goes on to the program.
static int on_main_thread(void *unused) {
    (void)unused;
    int status = thread_in == CLOSED ? 0 : call_agent();
    pending_in = 0;
    return status;
}

static void *on_own_thread(void *unused) {
    (void)unused;
    is_own_thread = true;
    PyGILState_STATE state = PyGILState_Ensure();
    if (call_agent() != 0)
        PyErr_Clear();
    PyGILState_Release(state);
    workers_released = false;
    pid_t self = getpid();
    atomic_compare_exchange_strong(&thread_in, &self, 0);
    return NULL;
}

static bool start_thread(void) {
    pthread_t thread;
    return thread_start(&thread, on_own_thread) && pthread_detach(thread) == 0;
}

static bool is_main_thread(void) {
    return syscall(SYS_gettid) == getpid();
}

// A request that fails, or is not answered, is made again at the next checkpoint or ring.
void safe_points_ask(void) {
    if (thread_in == CLOSED)
        return;
    if (is_main_thread()) {
        if (claim(&pending_in) && Py_AddPendingCall(on_main_thread, NULL) != 0)
            pending_in = 0;
    } else if (claim(&thread_in) && !start_thread()) {
        thread_in = 0;
    }
}

// A worker that ran on could return, and let go of what it has gathered, before the search began.
// It may have its allocator locked, so the agent must release it before calling that. Another
// thread may wait for the lock with the GIL held, so it gives up in the end.
static void await_own_thread(void) {
    for (int waited = 0; thread_in == getpid() && !workers_released && waited < LONGEST_WAIT_MS;
         waited++)
        usleep(1000);
}

static void ask_from_hook(void) {
    if (thread_in == CLOSED || is_own_thread || !PyGILState_GetThisThreadState())
        return;
    bool wants_search = library->growth_search_due() || library->host_search_due();
    safe_points_ask();
    if (wants_search && !is_main_thread() && !PyGILState_Check())
        await_own_thread();
}

static PyObject *release_workers(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    if (is_own_thread)
        workers_released = true;
    Py_RETURN_NONE;
}

void safe_points_close(void) {
    PyThreadState *thread = PyEval_SaveThread();
    for (int waited = 0; !claim(&thread_in) && thread_in != CLOSED && waited < PATIENCE_AT_EXIT_MS;
         waited++)
        usleep(1000);
    thread_in = CLOSED;
    PyEval_RestoreThread(thread);
}

static PyObject *attend_with(PyObject *module, PyObject *function) {
    (void)module;
    attend = Py_NewRef(function);
    library->defer_checkpoints(ask_from_hook);
    library->defer_questions(safe_points_ask);
    Py_RETURN_NONE;
}

static PyObject *suspend_compiler_with(PyObject *module, PyObject *function) {
    (void)module;
    set_compiler = Py_NewRef(function);
    Py_RETURN_NONE;
}

PyMethodDef safe_point_methods[] = {
    {"attend_with", attend_with, METH_O, NULL},
    {"release_workers", release_workers, METH_NOARGS, NULL},
    {"suspend_compiler_with", suspend_compiler_with, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
