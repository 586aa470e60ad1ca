// Runs the user's command so that signals and the terminal treat it as if gpuleak were not there.
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    pid_t child;
    pid_t witness;
    int witness_socket;
    sigset_t original_mask;
    bool asked_to_stop;
    int status; // The command's latest, as from waitpid.
} relay;

// Blocks every signal and starts the command. If it cannot be run, exits with 126 or 127.
void relay_start(relay *self, char **command, bool keep_stdout);

// Passes signals on for about this long. False once the command has ended.
bool relay_wait(relay *self, double seconds);
