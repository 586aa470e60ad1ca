// Runs the gpuleak command from inside the program, unseen by it: no SIGCHLD arrives, wait() finds
// no child, and no fork handler runs.
#pragma once

#include "options/services.h"

// Runs one of the command's services, and waits. Returns its exit code, or -1.
// Uses no heap, so _exit can call it.
int command_run(const char *service);
