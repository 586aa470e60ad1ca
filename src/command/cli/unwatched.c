#include "cli/unwatched.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/home.h"
#include "options/sweep.h"
#include "watch/procfs.h"

enum { FIRST_WITH_REMOTE_EXEC = 14 };

#define START_IT_WATCHED "Start it as `gpuleak COMMAND`"

typedef struct {
    char text[PATH_MAX];
} link_target;

// Empty if it cannot be read.
static link_target read_link(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    link_target target = {""};
    (void)!readlink(path, target.text, sizeof target.text - 1);
    return target;
}

// The N of python3.N, or else zero. It is told by the names of files, as to run a program that is
// not Python could do anything. An environment's copy of the interpreter has no N, but its
// extension modules do.
static long python_release(pid_t pid, const link_target *program) {
    const char *name = basename(program->text);
    if (strncmp(name, "python3.", strlen("python3.")) == 0)
        return strtol(name + strlen("python3."), NULL, 10);
    SCOPED char *line = strcmp(name, "python") == 0 || strcmp(name, "python3") == 0
                            ? procfs_find_mapping(pid, ".cpython-3")
                            : NULL;
    return line ? strtol(strstr(line, ".cpython-3") + strlen(".cpython-3"), NULL, 10) : 0;
}

static bool is_in_our(pid_t pid, const char *namespace) {
    link_target theirs = read_link(pid, namespace);
    return !*theirs.text || strcmp(theirs.text, read_link(getpid(), namespace).text) == 0;
}

static bool is_watched(pid_t pid, const link_target *program) {
    SCOPED char *line = procfs_find_mapping(pid, "/libgpuleak.so");
    return line || strcmp(basename(program->text), "gpuleak") == 0;
}

bool unwatched_can_ask(pid_t pid) {
    link_target program = read_link(pid, "exe");
    return procfs_user(pid) == geteuid() && is_in_our(pid, "ns/pid") &&
           python_release(pid, &program) >= FIRST_WITH_REMOTE_EXEC && !is_watched(pid, &program);
}

void unwatched_ask(pid_t pid) {
    link_target program = read_link(pid, "exe");
    long release = python_release(pid, &program);
    if (!is_in_our(pid, "ns/pid") || !is_in_our(pid, "ns/ipc"))
        arguments_refuse("pid %d is in another container. Run `gpuleak why` inside it", (int)pid);
    if (is_watched(pid, &program))
        arguments_refuse("pid %d is watched, but neither it nor its children have memory to tell "
                         "of yet. Ask again once the job has used a GPU, or its CPU tensors have "
                         "grown",
                         (int)pid);
    if (release == 0)
        arguments_refuse(
            "pid %d is not watched, and nor is any process that it started. " START_IT_WATCHED
            ", and then ask",
            (int)pid);
    if (release < FIRST_WITH_REMOTE_EXEC)
        arguments_refuse("pid %d is not watched, and is Python 3.%ld: only 3.14 and later can be "
                         "asked all the same. " START_IT_WATCHED ", or have it call "
                         "print(gpuleak.why()), from a debugging route or a signal handler",
                         (int)pid, release);
    sweep_leave_enclosing();
    char *script = memory_format("%s/_remote.py", home_folder());
    char *number = memory_format("%d", (int)pid);
    execv(program.text, (char *[]){program.text, "-I", "-S", "-B", script, number, NULL});
    arguments_refuse("cannot run pid %d's interpreter, %s: %s", (int)pid, program.text,
                     strerror(errno));
}
