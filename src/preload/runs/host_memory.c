#include "runs/host_memory.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/process.h"

int64_t host_memory_anonymous(void) {
    enum { SIZE, RESIDENT, SHARED, FIELDS };
    char text[128];
    if (process_read_file(getpid(), "statm", text, sizeof text) <= 0)
        return 0;
    int64_t pages[FIELDS];
    char *next = text;
    for (int field = SIZE; field < FIELDS; field++)
        pages[field] = strtoll(next, &next, 10);
    return (pages[RESIDENT] - pages[SHARED]) * sysconf(_SC_PAGESIZE);
}
