#include "support/settings.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/warn.h"

enum { MOST_VARIABLES = 48 };

static char *variables[MOST_VARIABLES + 1];

HOT_DATA process_settings settings = {.home = "."};

// Defined by the gpuleak command, which is never watched: it may be about to start its own sweep.
extern const char gpuleak_is_command __attribute__((weak, visibility("default")));

// Done at once, as LD_PRELOAD may hold a relative path and the program may change directory.
static void find_home(void) {
    Dl_info library;
    char *path = dladdr(&settings, &library) ? realpath(library.dli_fname, NULL) : NULL;
    if (path) {
        *strrchr(path, '/') = '\0';
        settings.home = path;
    }
}

static bool copy_options(options *given) {
    for (int id = 0; id < OPTION_COUNT; id++)
        if (given->text[id] && !(given->text[id] = strdup(given->text[id])))
            return false;
    return true;
}

static bool copy_variables(void) {
    static const char *const wanted[] = {
        "GPULEAK_",
        "TERM=",
        "NO_COLOR=",
        "COLUMNS=",
        "LANG=",
        "LC_",
        "GITHUB_ACTIONS=",
        "GITHUB_STEP_SUMMARY=",
        "LD_LIBRARY_PATH=",
        "GITHUB_WORKSPACE=",
    };
    int count = 0;
    for (char **entry = environ; entry && *entry && count < MOST_VARIABLES; entry++)
        for (size_t i = 0; i < sizeof wanted / sizeof *wanted; i++)
            if (**entry == *wanted[i] && strncmp(*entry, wanted[i], strlen(wanted[i])) == 0 &&
                !(variables[count++] = strdup(*entry)))
                return false;
    return true;
}

static bool settle_options(options *given, bool is_first, option_error *error) {
    // The default folder is not checked here: most processes never write to it.
    bool chose_folder = given->text[OPTION_OUT] != NULL;
    snprintf(error->text, sizeof error->text, "there is no memory for its options");
    return options_check(given, false, error) && copy_options(given) &&
           sweep_fill_defaults(given) &&
           (!is_first || !chose_folder || sweep_check_folder(given->text[OPTION_OUT], error));
}

void settings_load(void) {
    if (settings.pid)
        return;
    settings.pid = getpid();
    if (&gpuleak_is_command)
        return;
    find_home();
    options_from_environment(&settings.given);
    bool is_first = !sweep_find_first(&settings.first);
    if (settings.first.role == FIRST_GAVE_UP)
        return;

    option_error error;
    settings.watching = settle_options(&settings.given, is_first, &error);
    if (!settings.watching)
        warn_user("%s. The program runs unwatched.", error.text);
    bool exported = true;
    if (is_first) {
        settings.first = sweep_lead(settings.watching ? FIRST_IS_PRELOADED : FIRST_GAVE_UP);
        exported = sweep_export(&settings.given, settings.first);
    }
    if (settings.watching && !(exported && copy_variables())) {
        settings.watching = false;
        warn_user("there is no memory for its options. The program runs unwatched.");
    }
    settings.native_tensors = options_switch(&settings.given, OPTION_NATIVE);
    settings.tolerance = options_tolerance(&settings.given);
}

void settings_after_fork(void) {
    settings.pid = getpid();
    settings.forks++;
}

char *const *settings_command_environment(void) {
    return variables;
}

home_file settings_home_file(const char *name) {
    home_file path;
    snprintf(path.text, sizeof path.text, "%s/%s", settings.home, name);
    return path;
}
