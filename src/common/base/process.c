#include "base/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

ssize_t process_read_file(pid_t pid, const char *name, char *out, size_t capacity) {
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    out[0] = '\0';
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return -1;
    size_t used = 0;
    ssize_t got = 0;
    while (used + 1 < capacity && (got = read(file, out + used, capacity - 1 - used)) > 0)
        used += (size_t)got;
    close(file);
    out[used] = '\0';
    return got < 0 ? -1 : (ssize_t)used;
}

bool process_read_status(pid_t pid, process_status *status) {
    char line[1024];
    process_read_file(pid, "stat", line, sizeof line);
    // The second field is the program's name in brackets, and may itself hold any character.
    const char *field = strrchr(line, ')');
    for (int number = 3; field && (field = strchr(field, ' ')); number++) {
        field++;
        if (number == 3)
            status->state = *field;
        if (number == 4)
            status->parent = (pid_t)strtol(field, NULL, 10);
        if (number == 5)
            status->group = (pid_t)strtol(field, NULL, 10);
        if (number == 6)
            status->session = (pid_t)strtol(field, NULL, 10);
        if (number == 9)
            status->flags = (unsigned)strtoul(field, NULL, 10);
        if (number == 20)
            status->threads = (int)strtol(field, NULL, 10);
        if (number == 22) {
            status->start_ticks = strtoll(field, NULL, 10);
            return true;
        }
    }
    return false;
}
