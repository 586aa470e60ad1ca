// The command line, read against the table of options.
#pragma once

#include "options/options.h"

// Reads the environment, then the flags in `words`, which ends with NULL. Returns the words that
// are left: a launch's flags stop at the command, while a report's may follow its folder. On
// --help, --version or a mistake, prints and exits.
char **arguments_read(char **words, unsigned command, options *given);

__attribute__((format(printf, 1, 2))) _Noreturn void arguments_refuse(const char *format, ...);

// The word may be NULL.
bool arguments_is_help(const char *word);
