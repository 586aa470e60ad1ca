#include "watch/occupants.h"

#include <stdlib.h>
#include <string.h>

enum { FORKED_WITHOUT_EXEC = 0x40, KERNEL_THREAD = 0x00200000 };

static bool is_alive(pid_t pid) {
    process_status status;
    return process_read_status(pid, &status) && process_is_alive(&status);
}

// A fork has its parent's address space, and so the same auxiliary vector: addresses that the
// kernel draws at random for each exec.
static bool is_stranger_to_fork(pid_t parent, pid_t fork) {
    char own[1024];
    char theirs[1024];
    ssize_t length = process_read_file(fork, "auxv", own, sizeof own);
    return length > 0 && (process_read_file(parent, "auxv", theirs, sizeof theirs) != length ||
                          memcmp(own, theirs, (size_t)length) != 0);
}

// The kernel does not record that it gave a process a new parent, so this looks for a parent that
// cannot have been the first. A process that ran both setsid and exec is like any service.
static bool has_dead_parent(const procfs_entry *one) {
    const process_status *own = &one->status;
    process_status parent;
    if (!process_read_status(own->parent, &parent))
        return false;
    if (own->flags & FORKED_WITHOUT_EXEC)
        return is_stranger_to_fork(own->parent, one->who.pid);
    if (own->session != one->who.pid && own->session != parent.session)
        return true;
    return own->parent == 1 && own->group != parent.group && !is_alive(own->group);
}

static bool is_listed(const nvml_view *view, pid_t pid) {
    ARRAY_EACH (entry, view->entries)
        if (entry->pid == pid)
            return true;
    return false;
}

// The one dead pid that NVML lists, or zero if there are none or several.
static pid_t only_dead_pid(const nvml_view *view) {
    pid_t found = 0;
    ARRAY_EACH (entry, view->entries) {
        if (entry->pid == found || is_alive(entry->pid))
            continue;
        if (found)
            return 0;
        found = entry->pid;
    }
    return found;
}

static pid_t find_kept_pid(const nvml_view *view, const occupant *one) {
    if (is_listed(view, one->who.pid))
        return 0;
    pid_t likely[] = {procfs_find_mark(one->who.pid, NULL).parent.pid, one->status.group,
                      one->status.session, one->parent_is_dead ? only_dead_pid(view) : 0};
    for (size_t i = 0; i < sizeof likely / sizeof *likely; i++)
        if (likely[i] && is_listed(view, likely[i]) && !is_alive(likely[i]))
            return likely[i];
    return 0;
}

occupancy occupants_find(void) {
    // Before NVML is loaded, which may start helpers that open the device.
    SCOPED procfs_list everyone = procfs_list_all();
    occupancy seen = {.view = nvml_look(), .has_hidden = !is_alive(1)};
    ARRAY_EACH (one, everyone) {
        if (one->status.flags & KERNEL_THREAD)
            continue;
        device_use use = procfs_device_use(one->who.pid, one->status.flags & FORKED_WITHOUT_EXEC);
        seen.forbidden += use == DEVICE_FORBIDDEN;
        if (use == DEVICE_OPEN || (use == DEVICE_FORBIDDEN && is_listed(&seen.view, one->who.pid)))
            *ARRAY_APPEND(seen.occupants) =
                (occupant){one->who, one->status, .parent_is_dead = has_dead_parent(one)};
    }
    ARRAY_EACH (one, seen.occupants)
        one->keeps = find_kept_pid(&seen.view, one);
    return seen;
}

void occupants_free(occupancy *seen) {
    free(seen->occupants.items);
    nvml_free(&seen->view);
}
