// Runs in every process of the sweep, shells included, so it does little and leaves no trace.
#include <errno.h>
#include <pthread.h>

#include "entry/exit.h"
#include "entry/python.h"
#include "journal/roster_writer.h"
#include "ledger/ledger.h"
#include "processes/holdings.h"
#include "processes/listener.h"
#include "processes/marks.h"
#include "processes/wandb_run.h"
#include "runs/questions.h"
#include "runs/runs.h"
#include "stack/backward.h"
#include "support/blind_spots.h"
#include "support/libraries.h"
#include "support/loaded.h"
#include "support/per_process.h"
#include "support/settings.h"

static void prepare_to_fork(void) {
    marks_before_fork();
    loaded_before_fork();
}

static void carry_on_in_parent(void) {
    loaded_after_fork_in_parent();
    marks_after_fork_in_parent();
    listener_after_fork();
}

static void start_afresh_in_child(void) {
    questions_after_fork();
    per_process_forget();
    settings_after_fork();
    listener_note_first_thread();
    blind_spots_after_fork();
    ledger_after_fork();
    backward_after_fork();
    runs_after_fork();
    holdings_after_fork(marks_after_fork_in_child());
}

__attribute__((constructor)) static void start(void) {
    int saved_errno = errno;
    settings_load();
    exit_install();
    if (settings.watching) {
        pthread_atfork(prepare_to_fork, carry_on_in_parent, start_afresh_in_child);
        listener_note_first_thread();
        roster_writer_start();
        wandb_run_detect();
        python_offer_agent();
        // Nothing else tells us that a C++ program links PyTorch.
        if (loaded_find_function("_ZN3c109alloc_cpuEm").address)
            libraries_load();
    }
    errno = saved_errno;
}
