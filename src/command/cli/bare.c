#include "cli/bare.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/process.h"
#include "base/stderr.h"
#include "base/text.h"
#include "base/warn.h"
#include "cli/arguments.h"
#include "cli/descriptors.h"
#include "cli/refresh.h"
#include "cli/report.h"
#include "options/sweep.h"
#include "watch/pidfd.h"
#include "watch/watch.h"

// Without a pidfd. Whoever reads the program's stderr waits this long for us to let go of it.
static const double POLLING_INTERVAL = 0.05;

static identity find_first(void) {
    first_process first;
    if (!sweep_find_first(&first))
        arguments_refuse("that command is for gpuleak's own use, inside a sweep");
    return first.who;
}

// A watcher holds a name that is in no folder, and so outlasts the folder's deletion. Nothing is
// ever sent to it. If there is no watcher yet, this process holds the name from now on.
static bool has_watcher(identity first) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "gpuleak-watcher-%s",
             identity_format(first).text);
    int name = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return name >= 0 && bind(name, (struct sockaddr *)&address, sizeof address) != 0 &&
           errno == EADDRINUSE;
}

// The library starts us with every signal blocked.
static void accept_signals(void) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static bool pause_for(double seconds) {
    usleep((useconds_t)(seconds * 1e6));
    return true;
}

// Not if a file of the program's has taken the number: the process that started us then withheld
// its own, or the file is closed on exec, as no stderr is.
static bool may_borrow(identity first) {
    char info[256];
    process_read_file(first.pid, "fdinfo/2", info, sizeof info);
    const char *flags = strstr(info, "flags:");
    return stderr_was_given() && flags && !(strtol(flags + strlen("flags:"), NULL, 8) & O_CLOEXEC);
}

// Ours is that of whichever process started us. If it is a pipe to that one's parent, holding it
// would keep the parent reading for ever.
static void borrow_stderr(identity first) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/fd/2", (int)first.pid);
    struct stat own;
    struct stat wanted;
    if (fstat(STDERR_FILENO, &own) == 0 && stat(path, &wanted) == 0 &&
        own.st_dev == wanted.st_dev && own.st_ino == wanted.st_ino)
        return;
    int borrowed = may_borrow(first) ? open(path, O_WRONLY | O_APPEND | O_NOCTTY | O_NONBLOCK) : -1;
    if (borrowed < 0) {
        dup2(STDOUT_FILENO, STDERR_FILENO);
        return;
    }
    fcntl(borrowed, F_SETFL, O_APPEND);
    dup2(borrowed, STDERR_FILENO);
    close(borrowed);
    stderr_adopt();
}

static bool is_in_sweep(pid_t pid, identity first) {
    process_status status = {.parent = pid};
    while (status.parent > 1 && status.parent != first.pid)
        if (!process_read_status(status.parent, &status))
            return false;
    return status.parent > 1;
}

// A tracer or a subreaper, such as strace -f or a profiler, may wait for us to end before it does.
static bool sweep_may_await_us(identity first) {
    char status[2048];
    process_read_file(getpid(), "status", status, sizeof status);
    pid_t tracer = (pid_t)text_number_after(status, "TracerPid:", 0);
    return is_in_sweep(getppid(), first) || is_in_sweep(tracer, first);
}

static void keep_watch(watch *sweep, const options *given, identity first, bool first_had_ended) {
    struct pollfd end = {.fd = pidfd_for(first), .events = POLLIN};
    refresh updates = {0};
    // Jobs that a script left in the background before any had allocated are the sweep itself.
    do {
        bool news = watch_step(sweep);
        // The mere passing of time must not replace the last report, which knows of lost records.
        if (news || !watch_is_closed(sweep))
            refresh_step(&updates, given, news);
        poll(&end, 1, (int)((end.fd < 0 ? POLLING_INTERVAL : WATCH_INTERVAL) * 1000));
    } while (first_had_ended ? watch_has_company(sweep) : identity_is_alive(first));
    refresh_finish(&updates);
    watch_step(sweep);
    if (watch_is_closed(sweep))
        return;
    watch_conclude(sweep, false, pause_for);
    report_sweep(given, MOMENT_LAUNCH_ENDED, watch_loss(sweep));
}

// Forks, and returns true in the child once that has been adopted and is out of the program's
// group.
static bool detach(void) {
    pid_t starter = getpid();
    if (fork() != 0)
        return false;
    setsid();
    // Signals that arrived for the program's group must not end us once they are let in.
    for (int number = 1; number < SIGRTMIN; number++)
        if (signal(number, SIG_IGN) != SIG_ERR)
            signal(number, SIG_DFL);
    accept_signals();
    while (getppid() == starter)
        usleep(1000);
    return true;
}

int bare_start_watcher(const options *given) {
    identity first = find_first();
    descriptors_close_from(STDERR_FILENO + 1);
    descriptors_release_standard(false);
    bool is_second_roster = has_watcher(first);
    bool first_had_ended = !identity_is_alive(first);
    if (!first_had_ended)
        borrow_stderr(first);
    watch *sweep = watch_new(given, first);
    if (is_second_roster) {
        warn_mute(true); // The watcher tells the user.
        watch_note_deletion(sweep);
    } else if (detach()) {
        if (sweep_may_await_us(first))
            watch_note_blind_spot(sweep,
                                  "A process of the sweep traces or adopts all the others, so "
                                  "orphans were looked for only at its end. To have them "
                                  "reported sooner, use the gpuleak command.");
        else
            keep_watch(sweep, given, first, first_had_ended);
    }
    watch_free(sweep);
    return EXIT_SUCCESS;
}

int bare_conclude(const options *given) {
    identity first = find_first();
    descriptors_release_standard(true);
    accept_signals();
    watch *sweep = watch_new(given, first);
    if (!watch_has_roster(sweep) && has_watcher(first))
        watch_note_deletion(sweep);
    watch_conclude(sweep, true, pause_for);
    int verdict = report_sweep(given, MOMENT_EXIT, watch_loss(sweep));
    watch_free(sweep);
    return verdict;
}
