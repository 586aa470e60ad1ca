#include "host/room.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/text.h"

typedef struct {
    char text[4096]; // It starts with a newline, so that the first line is found like the rest.
} small_file;

static void read_file(small_file *file, const char *folder, const char *name) {
    char path[PATH_MAX];
    bool fits = (size_t)snprintf(path, sizeof path, "%s/%s", folder, name) < sizeof path;
    int descriptor = fits ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t length = descriptor < 0 ? 0 : read(descriptor, file->text + 1, sizeof file->text - 2);
    if (descriptor >= 0)
        close(descriptor);
    file->text[0] = '\n';
    file->text[1 + larger(length, 0)] = '\0';
}

// The kernel drops the page cache before it kills, so that is not counted as used.
static const struct cgroup_version {
    const char *line; // In /proc/self/cgroup, before the group's path.
    const char *mount;
    const char *limit;
    const char *used[2]; // In memory.stat.
} VERSIONS[] = {
    {"\n0::", "/sys/fs/cgroup", "memory.max", {"\nanon ", "\nshmem "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     {"\ntotal_rss ", "\ntotal_shmem "}},
};

// Any ancestor may have the limit, as a Slurm job does above its steps. A container may see its
// own group at the top of the mount, under a path that is not there.
static void lower_to_groups(host_room *room, const char *root,
                            const struct cgroup_version *version) {
    small_file file;
    read_file(&file, root, "proc/self/cgroup");
    const char *group = strstr(file.text, version->line);
    if (!group)
        return;
    group += strlen(version->line);
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%.*s", root, version->mount, (int)strcspn(group, "\n"),
             group);
    const char *top = folder + strlen(root) + strlen(version->mount);
    for (char *end = folder + strlen(folder); end >= top; end = strrchr(folder, '/')) {
        *end = '\0';
        read_file(&file, folder, version->limit);
        int64_t limit = text_number_after(file.text, "\n", 0);
        if (limit <= 0) // Such as "max".
            continue;
        read_file(&file, folder, "memory.stat");
        int64_t left = larger(0, limit - text_number_after(file.text, version->used[0], 0) -
                                     text_number_after(file.text, version->used[1], 0));
        if (left < room->bytes)
            *room = (host_room){left, limit};
    }
}

host_room room_left(const char *root) {
    small_file file;
    read_file(&file, root, "proc/meminfo");
    int64_t available = text_number_after(file.text, "\nMemAvailable:", 0) << 10;
    host_room room = {available > 0 ? available : -1, 0};
    for (size_t i = 0; i < sizeof VERSIONS / sizeof *VERSIONS; i++)
        lower_to_groups(&room, root, &VERSIONS[i]);
    return room;
}
