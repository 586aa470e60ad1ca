// What /proc says of a process.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    char state; // 'Z' for a zombie.
    pid_t parent;
    int64_t start_ticks; // With the pid, this tells a process from a later one that reuses it.
} process_status;

bool process_read_status(pid_t pid, process_status *status);

// Reads /proc/PID/NAME into `out`, terminated. Returns the length, or -1 with errno set.
ssize_t process_read_file(pid_t pid, const char *name, char *out, size_t capacity);

// The command line with spaces between its words, cut to fit. Empty if it cannot be read.
char *process_read_command(pid_t pid, char *out, size_t capacity);
