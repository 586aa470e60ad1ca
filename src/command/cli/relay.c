// The command stays in our process group, so the terminal's signals reach it directly, and so does
// a kill of the group or of the whole job. Only a signal that was sent to us alone is passed on:
// a second copy would do harm, as `wandb agent` ends its runs at the second Ctrl-C. The kernel does
// not say which kind a signal was, so an idle *witness* in the same group is asked if it got one.
#include "cli/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/exit_codes.h"
#include "base/signal_set.h"
#include "base/warn.h"
#include "cli/arguments.h"
#include "cli/descriptors.h"

// Slurm and systemd signal a job's processes one by one.
enum { WITNESS_WAIT_NS = 30 * 1000 * 1000, WITNESS_TIMEOUT_MS = 1000 };

static void die_with_parent(pid_t parent) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
}

static void start_command(relay *self, char **command, const struct sigaction *on_child) {
    int failures[2];
    pid_t parent = getpid();
    if (pipe2(failures, O_CLOEXEC) != 0 || (self->child = fork()) < 0)
        arguments_refuse("cannot start %s: %s", command[0], strerror(errno));
    if (self->child == 0) {
        die_with_parent(parent); // SIGKILL cannot be passed on.
        sigaction(SIGCHLD, on_child, NULL);
        sigprocmask(SIG_SETMASK, &self->original_mask, NULL);
        execvp(command[0], command);
        (void)!write(failures[1], &errno, sizeof errno);
        _exit(EXIT_NOT_EXECUTABLE);
    }
    close(failures[1]);
    int failure = 0;
    if (read(failures[0], &failure, sizeof failure) == sizeof failure) {
        waitpid(self->child, NULL, 0);
        warn_user("cannot run %s: %s", command[0], strerror(failure));
        exit(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
    }
    close(failures[0]);
}

// A kill by our name must miss the witness, or it would seem to have reached the command.
static void hide_name(char **command) {
    prctl(PR_SET_NAME, "signal-witness");
    while (command[1])
        command++;
    memset(program_invocation_name, 0, (size_t)(strchr(*command, '\0') - program_invocation_name));
}

static _Noreturn void bear_witness(int socket) {
    for (int number = 0; recv(socket, &number, sizeof number, 0) == sizeof number;) {
        sigset_t wanted = signal_set_of(number);
        int seen = sigtimedwait(&wanted, NULL, &(struct timespec){.tv_nsec = WITNESS_WAIT_NS});
        send(socket, &seen, sizeof seen, MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}

static void start_witness(relay *self, char **command) {
    int ends[2];
    pid_t parent = getpid();
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    if ((self->witness = fork()) == 0) {
        die_with_parent(parent);
        hide_name(command);
        dup2(ends[1], STDIN_FILENO);
        descriptors_close_from(STDOUT_FILENO);
        bear_witness(STDIN_FILENO);
    }
    close(ends[1]);
    self->witness_socket = ends[0];
}

void relay_start(relay *self, char **command, bool keep_stdout) {
    *self = (relay){.witness_socket = -1};
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &self->original_mask);
    struct sigaction on_child; // If it is ignored, there is no status to wait for.
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);
    start_command(self, command, &on_child);
    // The other end of a pipe must see it close when the command closes it.
    descriptors_release_standard(keep_stdout);
    start_witness(self, command);
}

static bool witness_saw(const relay *self, int number) {
    int seen = 0;
    while (recv(self->witness_socket, &seen, sizeof seen, MSG_DONTWAIT) > 0) { // Late answers.
    }
    struct pollfd answer = {.fd = self->witness_socket, .events = POLLIN};
    return send(self->witness_socket, &number, sizeof number, MSG_NOSIGNAL | MSG_DONTWAIT) > 0 &&
           poll(&answer, 1, WITNESS_TIMEOUT_MS) == 1 &&
           recv(self->witness_socket, &seen, sizeof seen, 0) > 0 && seen == number;
}

static bool is_job_control_stop(int number) {
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

// Whether the command has gone on, stopped again or ended since its status was read.
static bool has_changed(const relay *self) {
    siginfo_t change = {0};
    waitid(P_PID, (id_t)self->child, &change, WCONTINUED | WSTOPPED | WEXITED | WNOHANG | WNOWAIT);
    return change.si_pid != 0;
}

// A stop discards a pending SIGCONT, and SIGCONT a pending stop. So the witness may have lost a
// signal that the command got, and passing that on would undo the later one.
static bool is_overtaken(const relay *self, int number) {
    sigset_t pending;
    sigpending(&pending);
    if (number != SIGCONT)
        return is_job_control_stop(number) && sigismember(&pending, SIGCONT);
    if (WIFSTOPPED(self->status) && !has_changed(self)) // Then it did not get this one.
        return false;
    return sigismember(&pending, SIGTSTP) || sigismember(&pending, SIGTTIN) ||
           sigismember(&pending, SIGTTOU);
}

static void pass_on(relay *self, const siginfo_t *info) {
    int number = info->si_signo;
    if (info->si_code <= 0 && info->si_pid == getpid()) // Such as SIGPIPE from our own write.
        return;
    if (number == SIGCONT || is_job_control_stop(number))
        self->asked_to_stop = number != SIGCONT;
    pid_t group = getpgid(self->child);
    bool to_group = witness_saw(self, number);
    if (is_overtaken(self, number))
        return;
    // Had the command led the group in our place, making itself a leader would have changed
    // nothing.
    if (to_group && group == self->child && getpgrp() == getpid())
        kill(-group, number);
    else if (!to_group && info->si_code == SI_QUEUE)
        sigqueue(self->child, number, info->si_value);
    else if (!to_group)
        kill(self->child, number);
}

// Stopping would discard a pending SIGCONT, and leave the witness with a stale stop.
static void pass_on_job_control(relay *self) {
    static const int numbers[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        sigset_t one = signal_set_of(numbers[i]);
        siginfo_t info;
        if (sigtimedwait(&one, &info, &(struct timespec){0}) > 0)
            pass_on(self, &info);
    }
}

// The shell sees only us. Unless we were asked to stop too, a SIGSTOP from elsewhere is not
// followed: its SIGCONT would miss us.
static void stop_with_command(relay *self, bool is_news) {
    int number = WSTOPSIG(self->status);
    pass_on_job_control(self);
    if (has_changed(self) || !(self->asked_to_stop || (is_news && is_job_control_stop(number))))
        return;
    sigset_t one = signal_set_of(number);
    raise(number);
    // That discards a SIGCONT that has only just come, but the group's still shows in the command.
    if (has_changed(self))
        sigtimedwait(&one, NULL, &(struct timespec){0});
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static bool has_ended(relay *self) {
    bool is_news = waitpid(self->child, &self->status, WNOHANG | WUNTRACED | WCONTINUED) > 0;
    if (WIFSTOPPED(self->status))
        stop_with_command(self, is_news);
    if (!is_news || WIFSTOPPED(self->status) || WIFCONTINUED(self->status))
        return false;
    if (self->witness > 0) {
        kill(self->witness, SIGKILL);
        waitpid(self->witness, NULL, 0);
    }
    return true;
}

bool relay_wait(relay *self, double seconds) {
    sigset_t all;
    sigfillset(&all);
    double deadline = clock_seconds(CLOCK_MONOTONIC) + seconds;
    while ((seconds = deadline - clock_seconds(CLOCK_MONOTONIC)) > 0) {
        struct timespec timeout = clock_duration(seconds);
        siginfo_t info;
        int number = sigtimedwait(&all, &info, &timeout);
        if (number > 0 && number != SIGCHLD)
            pass_on(self, &info);
        if (number > 0 && has_ended(self))
            return false;
    }
    return true;
}
