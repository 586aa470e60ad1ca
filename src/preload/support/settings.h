// This process's options and its place in the sweep, fixed when the library starts.
#pragma once

#include <limits.h>

#include "options/options.h"
#include "options/sweep.h"
#include "support/hot_path.h"

typedef struct {
    const char *home; // The folder of this library.
    bool watching;    // False after a bad option.
    options given;    // Our own copies: programs overwrite their environment.
    first_process first;
    pid_t pid;      // Differs from getpid() in a vfork child, which must leave our state alone.
    uint32_t forks; // How many lie between this process and its exec.
    bool python;
    bool native_tensors;
    int64_t tolerance;
} process_settings;

extern process_settings settings;

// Joins the sweep named in the environment, or starts one. Only the first call does anything.
RARE_PATH void settings_load(void);

// Hooks ask this way: other libraries' constructors run before ours, and may allocate.
static inline bool settings_watching(void) {
    if (!settings.pid)
        settings_load();
    return settings.watching;
}

static inline bool settings_exceeds_tolerance(int64_t bytes) {
    return bytes > 0 && bytes >= settings.tolerance;
}

void settings_after_fork(void);

// What the gpuleak command needs of the environment, as it was before the program could change it.
char *const *settings_command_environment(void);

// The path of a file that is installed beside this library.
typedef struct {
    char text[PATH_MAX];
} home_file;
home_file settings_home_file(const char *name);
