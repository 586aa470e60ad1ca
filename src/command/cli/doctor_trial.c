#include "cli/doctor_trial.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/exit_codes.h"
#include "cli/arguments.h"
#include "cli/home.h"
#include "report/json_reader.h"
#include "util/memory.h"

static char *folder;
static char *planter;

// NULL if it cannot be read. The caller frees the result.
static char *read_text(const char *path) {
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t size = 0;
    if (file && getdelim(&text, &size, '\0', file) < 0) {
        free(text);
        text = NULL;
    }
    if (file)
        fclose(file);
    return text;
}

static cJSON *read_json(const char *path) {
    SCOPED char *text = read_text(path);
    return text ? cJSON_Parse(text) : NULL;
}

static void copy_planter(void) {
    SCOPED char *original = memory_format("%s/_doctor.py", home_folder());
    SCOPED char *text = read_text(original);
    if (!text)
        arguments_refuse("cannot read %s. Install gpuleak again", original);
    planter = memory_format("%s/plant.py", folder);
    FILE *copy = fopen(planter, "we");
    if (!copy || fputs(text, copy) < 0 || fclose(copy) != 0)
        arguments_refuse("cannot write %s: %s", planter, strerror(errno));
}

// The user's tolerance or suppressions would hide the planted leak, and their sweep, JUnit file or
// step summary must not receive it.
static void forget_settings(void) {
    for (size_t i = 0; environ[i];) {
        SCOPED char *name = memory_format("%.*s", (int)strcspn(environ[i], "="), environ[i]);
        if (strncmp(name, "GPULEAK_", strlen("GPULEAK_")) == 0 && getenv(name))
            unsetenv(name);
        else
            i++;
    }
    unsetenv("GITHUB_ACTIONS");
}

const char *trial_prepare(void) {
    const char *chosen = environment_get("TMPDIR");
    const char *parent = chosen ? chosen : "/tmp";
    folder = memory_format("%s/gpuleak-doctor-XXXXXX", parent);
    if (!mkdtemp(folder))
        arguments_refuse("cannot make a folder in %s: %s. Set TMPDIR", parent, strerror(errno));
    copy_planter();
    forget_settings();
    signal(SIGCHLD, SIG_DFL); // Ignored, it would leave no status to wait for.
    return folder;
}

const char *trial_planter(void) {
    return planter;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void trial_remove_folder(void) {
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static int run_logged(const char **words, const char *log) {
    int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    int output = open(log, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    pid_t child = input < 0 || output < 0 ? -1 : fork();
    if (child < 0)
        arguments_refuse("cannot start a trial: %s", strerror(errno));
    if (child == 0) {
        dup2(input, STDIN_FILENO);
        dup2(output, STDOUT_FILENO);
        dup2(output, STDERR_FILENO);
        execv(memory_format("%s/gpuleak", home_folder()), (char **)words);
        _exit(EXIT_NOT_EXECUTABLE);
    }
    close(input);
    close(output);
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return status;
}

trial trial_run(const char *name, char *const *python, const char *first, const char *second) {
    SCOPED char *out = memory_format("%s/%s", folder, name);
    SCOPED char *report = memory_format("%s/report.json", out);
    SCOPED char *answer = memory_format("%s.json", out);
    SCOPED char *log = memory_format("%s.log", out);
    const char *before[] = {"gpuleak", "--out", out, "--"};
    const char *after[] = {first, second, answer, NULL};
    SCOPED ARRAY(const char *) words = {0};
    for (size_t i = 0; i < sizeof before / sizeof *before; i++)
        *ARRAY_APPEND(words) = before[i];
    for (char *const *word = python; *word; word++)
        *ARRAY_APPEND(words) = *word;
    for (size_t i = 0; i < sizeof after / sizeof *after; i++)
        *ARRAY_APPEND(words) = after[i];

    trial done = {.status = run_logged(words.items, log)};
    done.answer = read_json(answer);
    cJSON *json = read_json(report);
    done.report = report_from_json(json);
    cJSON_Delete(json);
    done.log = read_text(log) ?: memory_copy_text("");
    return done;
}

void trial_free(trial *done) {
    cJSON_Delete(done->answer);
    report_free(done->report);
    free(done->log);
}
