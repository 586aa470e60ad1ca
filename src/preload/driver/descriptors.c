#include "driver/descriptors.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "driver/physical.h"
#include "support/blind_spots.h"
#include "support/per_process.h"

enum { NEWEST = 16 };

typedef struct descriptor {
    int number;
    dev_t file_system;
    ino_t file;
    physical *memory;
    struct descriptor *next;
} descriptor;

static PER_PROCESS pthread_mutex_t lock; // Its holder waits for nothing.
static PER_PROCESS descriptor *exported; // Newest first.

static void remove_at(descriptor **link) {
    descriptor *closed = *link;
    *link = closed->next;
    physical_close_export(closed->memory);
    free(closed);
}

// Every export opens the same device file, so only the number tells one from the next.
static void remove_number(int number) {
    descriptor **link = &exported;
    while (*link && (*link)->number != number)
        link = &(*link)->next;
    if (*link)
        remove_at(link);
}

void descriptors_add(int number, uint64_t handle) {
    int saved_errno = errno;
    struct stat status;
    pthread_mutex_lock(&lock);
    remove_number(number);
    physical *memory = fstat(number, &status) == 0 ? physical_export(handle) : NULL;
    descriptor *fresh = memory ? malloc(sizeof *fresh) : NULL;
    if (fresh) {
        *fresh = (descriptor){number, status.st_dev, status.st_ino, memory, exported};
        exported = fresh;
    } else if (memory) {
        physical_close_export(memory);
        blind_spot_no_memory();
    }
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
}

static bool is_open(const descriptor *known) {
    struct stat status;
    return fstat(known->number, &status) == 0 && status.st_dev == known->file_system &&
           status.st_ino == known->file;
}

static void check(size_t most_open) {
    if (pthread_mutex_trylock(&lock) != 0)
        return;
    int saved_errno = errno;
    for (descriptor **link = &exported; *link && most_open > 0;) {
        if (is_open(*link)) {
            link = &(*link)->next;
            most_open--;
        } else {
            remove_at(link);
        }
    }
    errno = saved_errno;
    pthread_mutex_unlock(&lock);
}

void descriptors_check_newest(void) {
    check(NEWEST);
}

void descriptors_check_all(void) {
    check(SIZE_MAX);
}

int64_t descriptors_kept_bytes(int device) {
    int64_t bytes = 0;
    pthread_mutex_lock(&lock);
    for (const descriptor *each = exported; each; each = each->next)
        bytes += physical_kept_by_one_export(each->memory, device);
    pthread_mutex_unlock(&lock);
    return bytes;
}
