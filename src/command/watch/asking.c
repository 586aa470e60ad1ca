#include "watch/asking.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>

#include "base/clock.h"

// Seconds from the question. A backward pass must end before a search can begin, and a search has a
// limit of its own.
static const double TIME_TO_HEAR = 1;
static const double TIME_TO_BEGIN = 5;
static const double TIME_TO_SEARCH = 40;
enum { RING_INTERVAL_US = 20000 };

static mailbox *attach(int segment, pid_t pid) {
    struct shmid_ds status;
    if (shmctl(segment, IPC_STAT, &status) != 0 || status.shm_perm.cuid != geteuid() ||
        status.shm_segsz < sizeof(mailbox) || status.shm_segsz >= 2 * sizeof(mailbox))
        return NULL;
    mailbox *box = shmat(segment, NULL, 0);
    if ((intptr_t)box == -1)
        return NULL;
    if (box->magic == MAILBOX_MAGIC && box->owner.pid == pid && identity_is_alive(box->owner))
        return box;
    shmdt(box);
    return NULL;
}

// The field with this index, as a number.
static long field_of(const char *line, int index) {
    for (line += strspn(line, " "); index > 0; index--) {
        line += strcspn(line, " ");
        line += strspn(line, " ");
    }
    return strtol(line, NULL, 10);
}

// A mapping gives its segment's number in place of an inode. A process that guards against ptrace
// hides its mappings, but not the kernel's list of segments, which a sandbox may lack.
mailbox *asking_open(pid_t pid) {
    enum { MAPS_INODE = 4, LIST_SEGMENT = 1, LIST_CREATOR = 4 };
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/maps", (int)pid);
    FILE *maps = fopen(path, "re");
    FILE *file = maps ? maps : fopen("/proc/sysvipc/shm", "re");
    mailbox *box = NULL;
    SCOPED char *line = NULL;
    for (size_t capacity = 0; file && !box && getline(&line, &capacity, file) > 0;)
        if (maps ? strstr(line, "SYSV") != NULL : field_of(line, LIST_CREATOR) == pid)
            box = attach((int)field_of(line, maps ? MAPS_INODE : LIST_SEGMENT), pid);
    if (file)
        fclose(file);
    return box;
}

void asking_close(mailbox *box) {
    shmdt(box);
}

// Returns whether it is worth waiting for.
static bool follow(inquiry *one, double seconds) {
    const mailbox *box = one->box;
    one->outcome = box->answered >= one->question   ? REPLY_ANSWERED
                   : !identity_is_alive(box->owner) ? REPLY_ENDED
                   : box->heard >= one->question    ? REPLY_UNFINISHED
                                                    : REPLY_UNHEARD;
    if (one->outcome == REPLY_UNHEARD)
        return seconds < TIME_TO_HEAR;
    // The search under way may be for an earlier question, and ours comes next.
    return one->outcome == REPLY_UNFINISHED &&
           seconds < (box->searching > box->answered ? TIME_TO_SEARCH : TIME_TO_BEGIN);
}

void asking_ask(inquiry_list all) {
    double started = clock_seconds(CLOCK_MONOTONIC);
    ARRAY_EACH (one, all)
        one->question = ++one->box->asked;
    for (bool waiting = true; waiting;) {
        waiting = false;
        ARRAY_EACH (one, all) {
            waiting |= follow(one, clock_seconds(CLOCK_MONOTONIC) - started);
            if (one->outcome != REPLY_ANSWERED)
                mailbox_ring(one->box);
        }
        if (waiting)
            usleep(RING_INTERVAL_US);
    }
}
