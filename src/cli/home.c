#include "cli/home.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "cli/arguments.h"

const char *home_preload(void) {
    static char *path;
    if (path)
        return path;
    char *command = realpath("/proc/self/exe", NULL);
    if (!command)
        arguments_refuse("cannot find its own files through /proc: %s", strerror(errno));
    *strrchr(command, '/') = '\0';
    path = memory_format("%s/libgpuleak.so", command);
    free(command);
    if (access(path, R_OK) != 0)
        arguments_refuse("cannot read %s: %s. Install gpuleak again", path, strerror(errno));
    return path;
}
