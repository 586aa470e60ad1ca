#include "allocators/tensorflow_threads.h"

#include <stdlib.h>

#include "hooks/record.h"
#include "runs/peaks.h"
#include "runs/pending.h"
#include "runs/runs.h"
#include "stack/capture.h"
#include "support/hot_path.h"
#include "support/per_process.h"
#include "support/settings.h"
#include "support/thread_local.h"

#define EXECUTE "_ZN10tensorflow12EagerExecuteEPNS_14EagerOperationEPPNS_12TensorHandleEPi"
#define RUN_SESSION                                                                              \
    "_ZN10tensorflow13DirectSession11RunInternalElRKNS_10RunOptionsEPNS_18CallFrameInterfaceEPN" \
    "S0_16ExecutorsAndKeysEPNS_11RunMetadataERKN3tsl6thread17ThreadPoolOptionsE"
#define SCHEDULE "_ZN3tsl6thread10ThreadPool8ScheduleESt8functionIFvvEE"
#define SCHEDULE_WAITING "_ZN10tensorflow4data16BackgroundWorker8ScheduleESt8functionIFvvEE"
#define SCHEDULE_PIPELINE "_ZN3tsl18UnboundedWorkQueue8ScheduleESt8functionIFvvEE"

// Enough for either call's result, object and arguments, each of which takes one word.
#define CALL_WORDS void *a, void *b, void *c, void *d, void *e, void *f, void *g, void *h

// libstdc++'s std::function<void()>. What it stores in place may be moved as plain bytes.
typedef struct closure closure;
enum { CLOSURE_CLONE = 2, CLOSURE_DESTROY = 3 };
struct closure {
    void *stored[2];
    bool (*manage)(closure *target, closure *source, int operation);
    void (*invoke)(closure *self);
};

EXPORTED void *execute_op(CALL_WORDS) __asm__(EXECUTE);
EXPORTED void *run_session(CALL_WORDS) __asm__(RUN_SESSION);
EXPORTED void schedule(void *pool, closure *work) __asm__(SCHEDULE);
EXPORTED void schedule_waiting(void *worker, closure *work) __asm__(SCHEDULE_WAITING);
EXPORTED void schedule_pipeline(void *queue, closure *work) __asm__(SCHEDULE_PIPELINE);

typedef struct {
    backward_caller caller;
    bool is_pipeline; // It goes on after that call, for whichever run is open.
} errand;

typedef struct {
    closure work;
    errand errand;
    atomic_int copies;
} task;

// Of a call's frames. No memory is entered there, and reserve begins no phase.
static const site_kind CALL = {.memory = MEMORY_CPU, .role = ROLE_RESERVE};

static PER_PROCESS backward_waiters waiting;
static THREAD_LOCAL const errand *serving;   // This thread's task's.
static THREAD_LOCAL const errand *handed_on; // To the tasks that it schedules.

// Some work comes by a way that has no hook: a part of one operation, or what follows a copy on a
// GPU. That is the caller's if there is only one, and otherwise nobody's.
static backward_caller caller_of_this_thread(void) {
    if (!serving || !serving->caller.site)
        return serving || !capture_is_python_thread() ? backward_sole_waiter(&waiting)
                                                      : (backward_caller){0};
    return serving->is_pipeline ? (backward_caller){runs_owner(), serving->caller.site}
                                : serving->caller;
}

void tensorflow_find_caller(void) {
    backward_lend(caller_of_this_thread());
}

static void *call_for_program(real_copy real, CALL_WORDS) {
    __typeof__(execute_op) *call = real.function;
    if (real.is_foreign || !settings_watching())
        return call(a, b, c, d, e, f, g, h);
    // A tf.py_function's operations are on behalf of the call around it.
    backward_caller outer = serving ? caller_of_this_thread() : (backward_caller){0};
    errand own = {{outer.site ? outer.run : runs_owner(), capture_site(CALL, 0, outer.site)},
                  serving && serving->is_pipeline};
    const errand *before = handed_on;
    bool waits = !serving && !before;
    uint32_t awaited = atomic_load_explicit(&peaks_awaited_site, memory_order_relaxed);
    handed_on = &own;
    uint64_t term = waits ? backward_add_waiter(&waiting, own.caller) : 0;
    void *result = call(a, b, c, d, e, f, g, h);
    backward_remove_waiter(&waiting, term);
    handed_on = before;
    if (waits) { // TensorFlow's threads cannot ask the agent for what they have found due.
        if (RARELY(awaited) && !atomic_load_explicit(&peaks_awaited_site, memory_order_relaxed))
            pending_ask_for_peak_search();
        pending_pass_on();
    }
    return result;
}

void *execute_op(CALL_WORDS) {
    return call_for_program(TSL_COPY(EXECUTE), a, b, c, d, e, f, g, h);
}

void *run_session(CALL_WORDS) {
    return call_for_program(TSL_COPY(RUN_SESSION), a, b, c, d, e, f, g, h);
}

static void invoke_task(closure *self) {
    task *own = self->stored[0];
    const errand *before[] = {serving, handed_on}; // A full pool has its caller do the work.
    serving = handed_on = &own->errand;
    tensorflow_find_caller();
    own->work.invoke(&own->work);
    serving = before[0];
    handed_on = before[1];
    backward_lend(serving ? caller_of_this_thread() : (backward_caller){0});
}

// Copies share the task, since a copy that needed memory could not fail.
static bool manage_task(closure *target, closure *source, int operation) {
    task *own = source->stored[0];
    if (operation == CLOSURE_CLONE) {
        own->copies++;
        target->stored[0] = own;
    } else if (operation != CLOSURE_DESTROY) {
        return own->work.manage(target, &own->work, operation);
    } else if (--own->copies == 0) {
        own->work.manage(&own->work, &own->work, CLOSURE_DESTROY);
        free(own);
    }
    return false;
}

// `work` is a temporary of the caller's, which destroys whatever is left in it.
static void hand_over(real_copy real, void *pool, closure *work, const errand *purpose) {
    bool wraps = !real.is_foreign && work->manage && settings_watching();
    task *wrapped = wraps ? malloc(sizeof *wrapped) : NULL;
    if (wrapped) {
        *wrapped = (task){.work = *work, .copies = 1};
        if (purpose)
            wrapped->errand = *purpose;
        *work = (closure){{wrapped}, manage_task, invoke_task};
    }
    ((__typeof__(schedule) *)real.function)(pool, work);
}

void schedule(void *pool, closure *work) {
    hand_over(TSL_COPY(SCHEDULE), pool, work, handed_on);
}

void schedule_waiting(void *worker, closure *work) {
    hand_over(TSL_COPY(SCHEDULE_WAITING), worker, work, handed_on);
}

void schedule_pipeline(void *queue, closure *work) {
    errand own = {{.site = handed_on ? handed_on->caller.site : 0}, .is_pipeline = true};
    hand_over(TSL_COPY(SCHEDULE_PIPELINE), queue, work, &own);
}
