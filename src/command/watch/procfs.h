// What /proc shows of other processes. It only reads.
#pragma once

#include "base/identity.h"
#include "base/process.h"
#include "util/memory.h"

typedef struct {
    identity who;
    process_status status;
} procfs_entry;
typedef ARRAY(procfs_entry) procfs_list;

// The living processes but this one, by pid. The caller frees the items.
procfs_list procfs_list_all(void);

// See records/mark.h.
typedef struct {
    identity parent; // Nobody, if there was no mark.
    int64_t cpu_bytes;
    int64_t gpu_bytes;
    int64_t run;
} mark;

// The process's mark from this parent, or any mark if `parent` is NULL.
mark procfs_find_mark(pid_t pid, const identity *parent);

// The first line of its mappings that has this text, or NULL. The caller frees it.
char *procfs_find_mapping(pid_t pid, const char *text);

typedef enum {
    DEVICE_FORBIDDEN, // We may not look.
    DEVICE_CLOSED,
    DEVICE_OPEN, // Through a descriptor or a mapping.
} device_use;

// Mappings take longer to read, and matter only for a fork that has closed its descriptors.
device_use procfs_device_use(pid_t pid, bool read_mappings);

// The variable as it was at the process's exec, or NULL. The caller frees it.
char *procfs_variable(pid_t pid, const char *name);

// NO_USER if there is no such process.
#define NO_USER ((uid_t)-1)
uid_t procfs_user(pid_t pid);
