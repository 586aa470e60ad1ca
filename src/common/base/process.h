// What /proc says of a process.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    char state; // 'Z' for a zombie.
    pid_t parent;
    pid_t group;
    pid_t session;
    unsigned flags; // The kernel's PF_ bits.
    int threads;
    int64_t start_ticks; // With the pid, this tells a process from a later one that reuses it.
} process_status;

bool process_read_status(pid_t pid, process_status *status);

// A process whose first thread has ended shows as a zombie while the others run on.
static inline bool process_is_alive(const process_status *status) {
    return (status->state != 'Z' && status->state != 'X') || status->threads > 1;
}

// Reads /proc/PID/NAME into `out`, terminated. Returns the length, or -1 with errno set.
ssize_t process_read_file(pid_t pid, const char *name, char *out, size_t capacity);
