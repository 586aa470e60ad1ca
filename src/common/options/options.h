// The one table of options. Flags, environment variables and --help all come from it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    OPTION_OUT,
    OPTION_RUN_FUNCTION,
    OPTION_RUN_PER_PROCESS,
    OPTION_FAIL_ON_LEAK,
    OPTION_FAIL_ON,
    OPTION_MAX_PEAK,
    OPTION_TOLERANCE,
    OPTION_SUPPRESSIONS,
    OPTION_WRITE_SUPPRESSIONS,
    OPTION_BASELINE,
    OPTION_PATCH,
    OPTION_JUNIT,
    OPTION_METRICS,
    OPTION_GRACE,
    OPTION_KILL_ORPHANS,
    OPTION_NATIVE,
    OPTION_WANDB_SUMMARY,
    OPTION_SWEEP,
    OPTION_COUNT,
} option_id;

typedef enum {
    TAKES_NOTHING,
    TAKES_TEXT,
    TAKES_PATH,
    TAKES_SIZE,
    TAKES_SECONDS,
    TAKES_FUNCTION,
} option_value;

enum { FOR_LAUNCH = 1, FOR_REPORT = 2 };
enum { DEFAULT_TOLERANCE = 1 << 20, DEFAULT_GRACE_SECONDS = 10 };

typedef struct {
    const char *flag;
    const char *variable; // NULL if it is a flag only.
    const char *value_name;
    option_value takes;
    unsigned commands;
    const char *help;
} option;

extern const option option_table[OPTION_COUNT];

// The text given for each option, or NULL.
typedef struct {
    const char *text[OPTION_COUNT];
} options;

typedef struct {
    char text[768];
} option_error;

// An empty variable counts as unset.
void options_from_environment(options *given);

// `as_flags` says whether the error should name the flag or the variable.
bool options_check(const options *given, bool as_flags, option_error *error);

// Makes paths absolute, since the program may change its working directory. The new strings last
// as long as the process.
void options_anchor_paths(options *given);

// These read checked options.
bool options_switch(const options *given, option_id id);
int64_t options_tolerance(const options *given);
double options_grace_seconds(const options *given);

// True also for a value that fails the check: a gate that was mistyped must not pass.
bool options_ask_for_gate(const options *given);
