#include "options/sweep.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/hash.h"
#include "base/text.h"

#define FIRST_VARIABLE "GPULEAK_FIRST"
#define DEFAULT_PARENT "gpuleak-reports"

bool sweep_find_first(first_process *first) {
    const char *text = environment_get(FIRST_VARIABLE);
    if (!text)
        return false;
    *first = (first_process){.role = (first_role)text[0], .pid = (pid_t)strtol(text + 1, NULL, 10)};
    return true;
}

// Such as 20260131-235959-k3x9a1, in UTC. gmtime would load the time zone, which the program may
// be about to choose, so the date is worked out by counting years and months.
static char *new_name(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int day = (int)(now.tv_sec / 86400);
    int second = (int)(now.tv_sec % 86400);
    int year = 1970;
    int month = 1;
    for (;;) {
        bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
        int length = month == 2 ? 28 + leap : 30 + (month + month / 8) % 2;
        if (day < length)
            break;
        day -= length;
        year += month / 12;
        month = month % 12 + 1;
    }
    uint64_t unique = hash_word(hash_word(HASH_SEED, (uint64_t)getpid()), (uint64_t)now.tv_nsec);
    char *name = NULL;
    int length = asprintf(&name, "%d%02d%02d-%02d%02d%02d-%08x", year, month, day + 1,
                          second / 3600, second / 60 % 60, second % 60, (unsigned)unique);
    return length < 0 ? NULL : name;
}

bool sweep_fill_defaults(options *given) {
    if (!given->text[OPTION_SWEEP] && !(given->text[OPTION_SWEEP] = new_name()))
        return false;
    if (!given->text[OPTION_OUT]) {
        static char folder[sizeof DEFAULT_PARENT + sizeof(sweep_prefix)];
        snprintf(folder, sizeof folder, DEFAULT_PARENT "/%s",
                 sweep_prefix_of(given->text[OPTION_SWEEP]).text);
        given->text[OPTION_OUT] = folder;
    }
    options_anchor_paths(given);
    return true;
}

bool sweep_export(const options *given, first_role role) {
    char first[24];
    snprintf(first, sizeof first, "%c%d", role, (int)getpid());
    bool exported = environment_set(FIRST_VARIABLE, first);
    for (int id = 0; id < OPTION_COUNT; id++)
        if (option_table[id].variable && given->text[id])
            exported &= environment_set(option_table[id].variable, given->text[id]);
    return exported;
}

bool sweep_folder_is_default(const options *given) {
    char ending[sizeof DEFAULT_PARENT + sizeof(sweep_prefix) + 1];
    snprintf(ending, sizeof ending, "/" DEFAULT_PARENT "/%s",
             sweep_prefix_of(given->text[OPTION_SWEEP]).text);
    const char *found = strstr(given->text[OPTION_OUT], ending);
    return found && strcmp(found, ending) == 0;
}

bool sweep_check_folder(const char *folder, option_error *error) {
    char nearest[PATH_MAX];
    snprintf(nearest, sizeof nearest, "%s", folder);
    struct stat status;
    int failure = 0;
    while ((failure = stat(nearest, &status) ? errno : 0) == ENOENT) {
        char *slash = strrchr(nearest, '/');
        if (!slash || strcmp(nearest, "/") == 0)
            break;
        slash[slash == nearest] = '\0';
    }
    if (!failure && !S_ISDIR(status.st_mode))
        failure = ENOTDIR;
    if (!failure && access(nearest, W_OK | X_OK) != 0)
        failure = errno;
    if (failure)
        snprintf(error->text, sizeof error->text,
                 "cannot write to the output folder %.500s: %s. Choose another with --out or "
                 "GPULEAK_OUT",
                 folder, strerror(failure));
    return !failure;
}

bool sweep_make_folder(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777); // A parent that matters and could not be made fails the last step.
        *slash = '/';
    }
    return mkdir(path, 0777) == 0 || errno == EEXIST;
}

sweep_prefix sweep_prefix_of(const char *sweep) {
    sweep_prefix prefix;
    char safe[48];
    text_file_name(safe, sizeof safe, sweep);
    if (strcmp(safe, sweep) == 0)
        snprintf(prefix.text, sizeof prefix.text, "%s", safe);
    else // Changed names must still differ, and be short enough that a prefix is its own prefix.
        snprintf(prefix.text, sizeof prefix.text, "%.32s-%08x", safe,
                 (unsigned)hash_text(HASH_SEED, sweep));
    return prefix;
}
