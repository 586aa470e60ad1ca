#include "cli/launch.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/exit_codes.h"
#include "base/signal_set.h"
#include "cli/arguments.h"
#include "cli/files.h"
#include "cli/home.h"
#include "cli/refresh.h"
#include "cli/relay.h"
#include "cli/report.h"
#include "options/sweep.h"
#include "util/memory.h"
#include "watch/watch.h"

// Ours goes last: a sanitizer's runtime or an allocator that is already there wants to be first.
static void add_to_preload(void) {
    const char *library = home_preload();
    const char *existing = environment_get("LD_PRELOAD");
    if (existing && strstr(existing, "libgpuleak.so"))
        return;
    SCOPED char *joined =
        memory_format("%s%s%s", existing ? existing : "", existing ? ":" : "", library);
    environment_set("LD_PRELOAD", joined);
}

static void check_writable(const options *given, option_id id) {
    int failure = given->text[id] ? files_try(given->text[id]) : 0;
    if (failure)
        arguments_refuse("cannot write %s: %s. Choose another path for --%s", given->text[id],
                         strerror(failure), option_table[id].flag);
}

static void prepare_sweep(options *given) {
    if (!report_check_rules(given))
        exit(EXIT_USAGE);
    option_error error;
    if (!sweep_fill_defaults(given) || !sweep_export(given, sweep_lead(FIRST_IS_LAUNCHER)))
        arguments_refuse("out of memory");
    if (!sweep_check_folder(given->text[OPTION_OUT], &error))
        arguments_refuse("%s", error.text);
    check_writable(given, OPTION_JUNIT);
    check_writable(given, OPTION_METRICS);
    if (!sweep_folder_is_default(given) && !sweep_make_folder(given->text[OPTION_OUT]))
        arguments_refuse("cannot make the output folder %s: %s", given->text[OPTION_OUT],
                         strerror(errno));
    add_to_preload();
}

static int interrupted_by;

static bool pause_unless_interrupted(double seconds) {
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t wanted;
    sigemptyset(&wanted);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        struct sigaction action;
        if (sigaction(endings[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&wanted, endings[i]);
    }
    struct timespec timeout = clock_duration(seconds);
    int number = sigtimedwait(&wanted, NULL, &timeout);
    interrupted_by = number > 0 ? number : interrupted_by;
    return number <= 0;
}

// From here on a signal ends us as usual. Those that wait were meant for the command.
static void stop_relaying(const relay *command) {
    sigset_t all;
    sigfillset(&all);
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0) {
    }
    sigset_t mask = command->original_mask;
    sigaddset(&mask, SIGTTOU);
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

static int die_of(int number) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    prctl(PR_SET_DUMPABLE, 0);
    signal(number, SIG_DFL);
    sigset_t one = signal_set_of(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    raise(number);
    return 128 + number; // Only pid 1 comes here.
}

// Returns the report's exit code.
static int supervise(relay *command, const options *given) {
    watch *sweep = watch_new(given, identity_of(getpid()));
    if (!sweep_folder_is_default(given))
        watch_begin_roster(sweep);
    refresh updates = {0};
    while (relay_wait(command, WATCH_INTERVAL))
        refresh_step(&updates, given, watch_step(sweep));
    refresh_finish(&updates);
    watch_conclude(sweep, false, pause_unless_interrupted);
    stop_relaying(command);
    int judged = report_sweep(given, MOMENT_LAUNCH_ENDED, watch_loss(sweep));
    watch_free(sweep);
    return judged;
}

int launch_main(char **words) {
    sweep_leave_enclosing();
    static options given; // Its strings last as long as the process.
    char **program = arguments_read(words, FOR_LAUNCH, &given);
    if (!program[0])
        arguments_refuse("no command was given. See gpuleak --help");
    prepare_sweep(&given);
    relay command;
    // Either may be /dev/stdout.
    relay_start(&command, program, given.text[OPTION_JUNIT] || given.text[OPTION_METRICS]);
    int judged = supervise(&command, &given);
    if (WIFSIGNALED(command.status) || interrupted_by)
        return die_of(WIFSIGNALED(command.status) ? WTERMSIG(command.status) : interrupted_by);
    int code = WEXITSTATUS(command.status);
    return code == 0 && options_ask_for_gate(&given) ? judged : code;
}
