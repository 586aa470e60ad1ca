#include "watch/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "records/mark.h"

procfs_list procfs_list_all(void) {
    procfs_list found = {0};
    uint32_t host = identity_this_host();
    DIR *folder = opendir("/proc");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        process_status status;
        if (pid > 0 && pid != getpid() && process_read_status(pid, &status) &&
            process_is_alive(&status))
            *ARRAY_APPEND(found) = (procfs_entry){{pid, host, status.start_ticks}, status};
    }
    if (folder)
        closedir(folder);
    return found;
}

// Returns the first piece of the file that `wanted` accepts, for the caller to free, or NULL.
static char *find_piece(pid_t pid, const char *name, int separator,
                        bool (*wanted)(const char *piece, const char *text), const char *text) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    FILE *file = fopen(path, "re");
    char *piece = NULL;
    size_t capacity = 0;
    bool found = false;
    while (file && !found && getdelim(&piece, &capacity, separator, file) > 0)
        found = wanted(piece, text);
    if (file)
        fclose(file);
    if (!found)
        free(piece);
    return found ? piece : NULL;
}

static bool contains(const char *piece, const char *text) {
    return strstr(piece, text);
}

char *procfs_find_mapping(pid_t pid, const char *text) {
    return find_piece(pid, "maps", '\n', contains, text);
}

mark procfs_find_mark(pid_t pid, const identity *parent) {
    static const char prefix[] = "memfd:" MARK_PREFIX ":";
    SCOPED char *wanted =
        memory_format("%s%s", prefix, parent ? identity_format(*parent).text : "");
    SCOPED char *line = procfs_find_mapping(pid, wanted);
    mark found = {0};
    if (line) {
        char *rest = strstr(line, prefix) + strlen(prefix);
        found.parent = identity_parse(rest);
        int64_t *numbers[] = {&found.cpu_bytes, &found.gpu_bytes, &found.run};
        for (int i = 0; i < 3 && (rest = strchr(rest, ':')); i++)
            *numbers[i] = strtoll(++rest, NULL, 10);
    }
    return found;
}

static bool names_device(const char *text, const char *unused) {
    (void)unused;
    const char *path = strchr(text, '/');
    // The second is how WSL passes a GPU through.
    return path && (strncmp(path, "/dev/nvidia", strlen("/dev/nvidia")) == 0 ||
                    strncmp(path, "/dev/dxg", strlen("/dev/dxg")) == 0);
}

device_use procfs_device_use(pid_t pid, bool read_mappings) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd", (int)pid);
    DIR *folder = opendir(path);
    if (!folder)
        return errno == EACCES || errno == EPERM ? DEVICE_FORBIDDEN : DEVICE_CLOSED;
    device_use use = DEVICE_CLOSED;
    for (const struct dirent *entry; use == DEVICE_CLOSED && (entry = readdir(folder));) {
        char target[64] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) < 0 &&
            (errno == EACCES || errno == EPERM))
            use = DEVICE_FORBIDDEN;
        if (names_device(target, NULL))
            use = DEVICE_OPEN;
    }
    closedir(folder);
    SCOPED char *mapping = use == DEVICE_CLOSED && read_mappings
                               ? find_piece(pid, "maps", '\n', names_device, NULL)
                               : NULL;
    return mapping ? DEVICE_OPEN : use;
}

static bool assigns(const char *piece, const char *name) {
    return strncmp(piece, name, strlen(name)) == 0 && piece[strlen(name)] == '=';
}

char *procfs_variable(pid_t pid, const char *name) {
    SCOPED char *assignment = find_piece(pid, "environ", '\0', assigns, name);
    return assignment ? memory_copy_text(assignment + strlen(name) + 1) : NULL;
}

uid_t procfs_user(pid_t pid) {
    SCOPED char *path = memory_format("/proc/%d", (int)pid);
    struct stat folder;
    return stat(path, &folder) == 0 ? folder.st_uid : NO_USER;
}
