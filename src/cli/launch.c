#include "cli/launch.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/exit_codes.h"
#include "base/memory.h"
#include "base/warn.h"
#include "cli/arguments.h"
#include "cli/home.h"
#include "cli/report.h"
#include "gate/gate.h"
#include "options/sweep.h"

// Ours goes last: a sanitizer's runtime or an allocator that is already there wants to be first.
static void add_to_preload(void) {
    const char *library = home_preload();
    if (strpbrk(library, " :"))
        arguments_refuse("LD_PRELOAD cannot hold a path with a space or a colon: %s. Install "
                         "gpuleak elsewhere",
                         library);
    const char *existing = environment_get("LD_PRELOAD");
    if (existing && strstr(existing, "libgpuleak.so"))
        return;
    char *joined = memory_format("%s%s%s", existing ? existing : "", existing ? ":" : "", library);
    environment_set("LD_PRELOAD", joined);
    free(joined);
}

static void prepare_sweep(options *given) {
    gate *rules = gate_new(given->text[OPTION_FAIL_ON], given->text[OPTION_SUPPRESSIONS]);
    if (!rules)
        exit(EXIT_USAGE);
    gate_free(rules);
    option_error error;
    if (!sweep_fill_defaults(given) || !sweep_export(given, FIRST_IS_LAUNCHER))
        arguments_refuse("out of memory");
    if (!sweep_check_folder(given->text[OPTION_OUT], &error))
        arguments_refuse("%s", error.text);
    if (!sweep_folder_is_default(given) && !sweep_make_folder(given->text[OPTION_OUT]))
        arguments_refuse("cannot make the output folder %s: %s", given->text[OPTION_OUT],
                         strerror(errno));
    add_to_preload();
}

static int run_and_wait(char **command) {
    pid_t child = fork();
    if (child == 0) {
        execvp(command[0], command);
        int failure = errno;
        warn_user("cannot run %s: %s", command[0], strerror(failure));
        _exit(failure == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
    }
    if (child < 0)
        arguments_refuse("cannot start %s: %s", command[0], strerror(errno));
    signal(SIGINT, SIG_IGN);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

static void die_of(int number) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(number, SIG_DFL);
    raise(number);
}

int launch_main(char **words) {
    options given;
    char **command = arguments_read(words, FOR_LAUNCH, &given);
    if (!command[0])
        arguments_refuse("no command was given. See gpuleak --help");
    prepare_sweep(&given);
    int status = run_and_wait(command);
    int verdict = report_sweep(&given, MOMENT_LAUNCH_ENDED);
    if (WIFSIGNALED(status)) {
        die_of(WTERMSIG(status));
        return 128 + WTERMSIG(status);
    }
    return WEXITSTATUS(status) == 0 && options_ask_for_gate(&given) ? verdict : WEXITSTATUS(status);
}
