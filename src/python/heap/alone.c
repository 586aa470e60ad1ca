// A thread that waits for the GIL may hold any lock, and a library that we call may want it. So a
// timer interrupts this thread, and no other, to see whether it is stuck, and then lets the others
// run. A watching thread would not do: only its owner can safely unlock the GIL's mutex.
#include "heap/alone.h"

#include "base/signal_set.h"
#include "heap/frames.h"
#include "heap/gil.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { TICK_NS = 100000000, TICKS_UNTIL_OVERDUE = 300, MOST_TRIES = 20 };
enum { MOST_NAPS = 250, NAP_US = 1000 };

static const char *const NO_GIL = "this Python lays out its GIL in an unknown way";
static const char *const NO_TIMER = "the system gave it no timer";
static const char *const STUCK = "it had to wait for another thread";

typedef struct {
    volatile sig_atomic_t is_reserved;
    int ticks;
    greg_t place; // Of the last tick.

    int timer;
    int signal_number;
    struct sigaction action_before;
    sigset_t mask_before;

    bool is_in_call;
    const char *problem; // If the GIL was never reserved.
} attempt;

// Not on the stack, which greenlets move.
static _Thread_local attempt own;

// The process in which a call is under way, so that a forked child's is taken for none.
static pid_t busy_in;

// By signal: who has borrowed it, and how often it has come for the program since, to any thread.
static attempt *_Atomic borrowers[NSIG];
static atomic_int missed[NSIG];

// Stuck is: found twice at one instruction, in a system call that waits. A slow disk is not, as it
// cannot be interrupted. After long enough it need not be waiting, for it may be spinning.
static void on_tick(int number, siginfo_t *info, void *context) {
    attempt *state = info->si_value.sival_ptr;
    if (info->si_code != SI_TIMER || state != borrowers[number]) {
        missed[number]++;
        return;
    }
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    bool waits = ++state->ticks > TICKS_UNTIL_OVERDUE || registers[REG_RAX] == -EINTR;
    if (!state->is_reserved || !waits || !gil_is_idle()) {
        state->place = 0;
    } else if (state->place != registers[REG_RIP]) {
        state->place = registers[REG_RIP];
    } else {
        state->is_reserved = false;
        gil_unreserve();
        // Or a call that starts afresh after each interruption might never end.
        syscall(SYS_timer_settime, state->timer, 0, &(struct itimerspec){{0, 0}, {0, 0}}, NULL);
    }
}

// Programs take theirs from the low end, and Valgrind the last. Some take them all, in a loop.
static bool borrow_signal(bool only_unused) {
    struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO};
    for (int number = SIGRTMAX - 1; number >= SIGRTMIN; number--) {
        if (sigaction(number, NULL, &own.action_before) != 0 ||
            own.action_before.sa_sigaction == on_tick ||
            (only_unused && own.action_before.sa_handler != SIG_DFL))
            continue;
        borrowers[number] = &own;
        if (sigaction(number, &action, NULL) != 0)
            continue;
        own.signal_number = number;
        sigset_t only = signal_set_of(number);
        sigprocmask(SIG_UNBLOCK, &only, &own.mask_before);
        return true;
    }
    return false;
}

static void return_signal(void) {
    sigprocmask(SIG_SETMASK, &own.mask_before, NULL);
    sigaction(own.signal_number, &own.action_before, NULL);
    for (int count = atomic_exchange(&missed[own.signal_number], 0); count > 0; count--)
        kill(getpid(), own.signal_number);
}

// By number, since older releases of glibc keep these calls in another library.
static bool start_ticks(void) {
    if (!borrow_signal(true) && !borrow_signal(false))
        return false;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = own.signal_number,
                             .sigev_value.sival_ptr = &own,
                             ._sigev_un._tid = (pid_t)syscall(SYS_gettid)};
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &own.timer) != 0) {
        return_signal();
        return false;
    }
    own.ticks = 0;
    own.place = 0;
    struct itimerspec period = {{0, TICK_NS}, {0, TICK_NS}};
    syscall(SYS_timer_settime, own.timer, 0, &period, NULL);
    return true;
}

// A tick that is pending arrives as the timer is deleted, while the handler is still ours. In a
// child that this thread has forked meanwhile, there is no timer, and Python has made a new GIL.
static void let_others_run(bool is_same_process) {
    if (is_same_process)
        syscall(SYS_timer_delete, own.timer);
    return_signal();
    if (own.is_reserved && is_same_process)
        gil_unreserve();
    own.is_reserved = false;
}

static void release_and_take_gil(void) {
    PyEval_RestoreThread(PyEval_SaveThread());
}

// Returns why it could not, or NULL.
static const char *stop_others(void) {
    for (int tries = 0; tries < MOST_TRIES; tries++) {
        release_and_take_gil(); // A thread that has asked for it gets its turn now.
        if (busy_in == getpid())
            return STUCK; // That call is, and its references would be taken for the program's.
        if (!gil_find())
            return NO_GIL;
        if (!start_ticks())
            return NO_TIMER;
        gil_reserve();
        own.is_reserved = true;
        // If one has asked in the moment since, get stuck here, before anything is referred to.
        release_and_take_gil();
        if (own.is_reserved)
            return NULL;
        let_others_run(true);
    }
    return STUCK;
}

// In `x.grad = None`, PyTorch releases the GIL and frees the gradient while `x` still points to it.
// A search that read `x.grad` then would crash. A thread that stays there is at something else.
static const char *stop_others_safely(void) {
    for (int naps = 0;; naps++) {
        const char *problem = stop_others();
        if (problem || naps == MOST_NAPS || gil_has_one_thread() ||
            !frames_others_may_be_at("grad"))
            return problem;
        let_others_run(true);
        gil_nap(NAP_US);
    }
}

static PyObject *alone(PyObject *Py_UNUSED(module), PyObject *function) {
    if (own.is_in_call)
        return PyObject_CallNoArgs(function);
    pid_t process = getpid();
    own.problem = stop_others_safely();
    if (!own.problem)
        busy_in = process;
    own.is_in_call = true;
    PyObject *result = PyObject_CallNoArgs(function);
    own.is_in_call = false;
    if (!own.problem) {
        busy_in = 0;
        let_others_run(process == getpid());
    }
    return result;
}

static PyObject *why_not_alone(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyUnicode_FromString(own.is_reserved ? "" : own.problem ? own.problem : STUCK);
}

static PyObject *is_any_alone(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
    return PyBool_FromLong(own.is_in_call || busy_in == getpid());
}

int alone_add_functions(PyObject *module) {
    static PyMethodDef functions[] = {
        {"alone", alone, METH_O, NULL},
        {"why_not_alone", why_not_alone, METH_NOARGS, NULL},
        {"is_any_alone", is_any_alone, METH_NOARGS, NULL},
        {NULL, NULL, 0, NULL},
    };
    gil_prepare();
    return PyModule_AddFunctions(module, functions);
}
