#include "cli/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/warn.h"
#include "options/sweep.h"
#include "util/memory.h"

static void make_parent(const char *path) {
    SCOPED char *parent = memory_copy_text(path);
    char *slash = strrchr(parent, '/');
    if (slash && slash != parent) {
        *slash = '\0';
        sweep_make_folder(parent);
    }
}

bool files_is_replaced(const char *path) {
    struct stat status;
    return lstat(path, &status) != 0 || S_ISREG(status.st_mode);
}

char *files_follow_link(const char *path) {
    char *target =
        TEXT_STARTS(path, "/dev/std", "/dev/fd/", "/proc/") ? NULL : realpath(path, NULL);
    return target ? target : memory_copy_text(path);
}

file_in_progress files_begin(const char *path) {
    file_in_progress file = {.path = memory_copy_text(path)};
    if (files_is_replaced(path)) {
        make_parent(path);
        // Another machine may use the same pid in the same folder.
        file.temporary =
            memory_format("%s.%d-%.6f.tmp", path, (int)getpid(), clock_seconds(CLOCK_MONOTONIC));
    }
    file.out = fopen(file.temporary ? file.temporary : path, file.temporary ? "wxe" : "we");
    file.failure = file.out ? 0 : errno;
    return file;
}

bool files_commit(file_in_progress *file) {
    if (file->out && (ferror(file->out) | fclose(file->out)))
        file->failure = errno ? errno : EIO;
    if (!file->failure && file->temporary && rename(file->temporary, file->path) != 0)
        file->failure = errno;
    if (file->failure)
        warn_user("cannot write %s: %s", file->path, strerror(file->failure));
    if (file->failure && file->temporary)
        unlink(file->temporary);
    free(file->path);
    free(file->temporary);
    return !file->failure;
}

int files_try(const char *path) {
    struct stat status;
    // Opening a pipe or a device is itself an event.
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? EISDIR : access(path, W_OK) == 0 ? 0 : errno;
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
        return access(path, W_OK) == 0 || errno == ENOENT ? 0 : errno;
    file_in_progress file = files_begin(path);
    if (file.out)
        fclose(file.out);
    if (file.out && file.temporary)
        unlink(file.temporary);
    free(file.path);
    free(file.temporary);
    return file.failure;
}
