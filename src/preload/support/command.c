#include "support/command.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/stderr.h"
#include "support/blind_spots.h"
#include "support/settings.h"

enum { STACK_SIZE = 1 << 16 };

// Both children share our memory, and this thread sleeps until they are done with it.
typedef struct {
    char *const *arguments;
    char *second_stack;
    int failure;
    int exit_code;
} request;

static int become_command(void *context) {
    request *job = context;
    if (!stderr_is_usable())
        close(STDERR_FILENO); // In this child alone.
    execve(job->arguments[0], job->arguments, settings_command_environment());
    job->failure = errno;
    return 1;
}

// exec makes a child signal its parent again, so this child stands between and never execs.
static int stand_between(void *context) {
    request *job = context;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    int status = 0;
    pid_t child = clone(become_command, job->second_stack, CLONE_VM | CLONE_VFORK | SIGCHLD, job);
    if (child < 0)
        job->failure = errno;
    else if (waitpid(child, &status, 0) == child && WIFEXITED(status))
        job->exit_code = WEXITSTATUS(status);
    return 0;
}

static void run_unseen(request *job) {
    const size_t size = 2 * (size_t)STACK_SIZE;
    char *stacks =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stacks == MAP_FAILED) {
        job->failure = errno;
        return;
    }
    // The program's handlers must not run in a child that shares its memory.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    job->second_stack = stacks + STACK_SIZE;
    pid_t child = clone(stand_between, stacks + size, CLONE_VM | CLONE_VFORK, job);
    if (child < 0)
        job->failure = errno;
    else
        waitpid(child, NULL, __WALL);
    sigprocmask(SIG_SETMASK, &before, NULL);
    munmap(stacks, size);
}

int command_run(const char *service) {
    int saved_errno = errno;
    home_file command = settings_home_file("gpuleak");
    const char *arguments[] = {command.text, service, settings.given.text[OPTION_SWEEP],
                               settings.given.text[OPTION_OUT], NULL};
    request job = {.arguments = (char *const *)arguments, .exit_code = -1};
    run_unseen(&job);
    if (job.failure)
        blind_spot_warn(STILL_JUDGED, "%s could not be run (%s). Run `gpuleak report %s` yourself.",
                        command.text, strerror(job.failure), settings.given.text[OPTION_OUT]);
    errno = saved_errno;
    return job.failure ? -1 : job.exit_code;
}
