// Asks a process that has no mailbox, through its own interpreter's sys.remote_exec.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// Whether it is ours, and a Python that has that function.
bool unwatched_can_ask(pid_t pid);

// Becomes the interpreter that asks, or says what to do instead and exits.
_Noreturn void unwatched_ask(pid_t pid);
