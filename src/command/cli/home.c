#include "cli/home.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/hash.h"
#include "cli/arguments.h"
#include "util/memory.h"

// The loader splits LD_PRELOAD at the first two and expands the third, and nothing escapes them.
static const char special[] = " :$";

// Whoever can write to the folder chooses code that the user's programs load.
static bool make_private_folder(const char *folder) {
    struct stat status;
    mkdir(folder, 0700);
    return lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static bool make_link(const char *link, const char *target) {
    char found[PATH_MAX] = "";
    return symlink(target, link) == 0 ||
           (readlink(link, found, sizeof found - 1) > 0 && strcmp(found, target) == 0);
}

// The library's path through a link to `home` that is kept under `parent`, or NULL.
static char *path_through(const char *parent, const char *home) {
    if (!parent || *parent != '/' || strpbrk(parent, special))
        return NULL;
    mkdir(parent, 0700);
    SCOPED char *folder = memory_format("%s/gpuleak-%u", parent, geteuid());
    SCOPED char *link =
        memory_format("%s/%016llx", folder, (unsigned long long)hash_text(HASH_SEED, home));
    bool made = make_private_folder(folder) && make_link(link, home);
    return made ? memory_format("%s/libgpuleak.so", link) : NULL;
}

// The cache comes first: the nodes of a cluster share it, and a saved path stays good.
static char *loadable_path(const char *home) {
    const char *user = environment_get("HOME");
    SCOPED char *cache = user ? memory_format("%s/.cache", user) : NULL;
    const char *parents[] = {environment_get("XDG_CACHE_HOME"), cache, environment_get("TMPDIR"),
                             "/tmp"};
    char *path = NULL;
    for (size_t i = 0; i < sizeof parents / sizeof *parents && !path; i++)
        path = path_through(parents[i], home);
    if (!path)
        arguments_refuse("LD_PRELOAD cannot hold the path %s, and no link to it could be made. Set "
                         "XDG_CACHE_HOME to a folder of yours with a plain name",
                         home);
    return path;
}

const char *home_folder(void) {
    static char *folder;
    if (folder)
        return folder;
    folder = realpath("/proc/self/exe", NULL);
    if (!folder)
        arguments_refuse("cannot find its own files through /proc: %s", strerror(errno));
    *strrchr(folder, '/') = '\0';
    return folder;
}

const char *home_preload(void) {
    static char *path;
    if (path)
        return path;
    path = memory_format("%s/libgpuleak.so", home_folder());
    if (access(path, R_OK) != 0)
        arguments_refuse("cannot read %s: %s. Install gpuleak again", path, strerror(errno));
    if (strpbrk(path, special)) {
        free(path);
        path = loadable_path(home_folder());
    }
    return path;
}
