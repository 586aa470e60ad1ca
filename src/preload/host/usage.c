#include "host/usage.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/process.h"
#include "base/text.h"
#include "support/per_process.h"
#include "support/settings.h"

// A walk over so many pages costs less than one fault. The gap between walks also lengthens with
// the faults so far, as most are for new pages.
enum { PAGES_PER_FAULT = 32, FAULTS_DIVISOR = 8 };

static PER_PROCESS struct {
    int64_t shared_at_first;
    int64_t copied;
    int64_t due_at_faults;
} forked;

// The fields of /proc/PID/statm.
enum { SIZE, RESIDENT, SHARED, TEXT, LIBRARIES, DATA, FIELDS };

static void read_sizes(int64_t bytes[FIELDS]) {
    char text[160];
    process_read_file(getpid(), "statm", text, sizeof text);
    char *next = text;
    for (int field = SIZE; field < FIELDS; field++)
        bytes[field] = strtoll(next, &next, 10) * sysconf(_SC_PAGESIZE);
}

int64_t usage_resident(void) {
    int64_t bytes[FIELDS];
    read_sizes(bytes);
    return bytes[RESIDENT] - bytes[SHARED];
}

int64_t usage_mapped(void) {
    int64_t bytes[FIELDS];
    read_sizes(bytes);
    return bytes[DATA];
}

// Private_Dirty also has the shared memory that only this process maps, and Pss_Anon a part of the
// parent's pages, so each bounds what is its own.
static int64_t read_shared(void) {
    char text[2048];
    process_read_file(getpid(), "smaps_rollup", text, sizeof text);
    int64_t own = smaller(text_number_after(text, "\nPrivate_Dirty:", 0),
                          text_number_after(text, "\nPss_Anon:", INT64_MAX));
    return (text_number_after(text, "\nAnonymous:", 0) - own) * 1024;
}

int64_t usage_copied(int64_t resident, bool must_be_fresh) {
    struct rusage counts;
    if (!settings.forks || getrusage(RUSAGE_SELF, &counts) != 0)
        return 0;
    int64_t gap = larger(resident / sysconf(_SC_PAGESIZE) / PAGES_PER_FAULT,
                         counts.ru_minflt / FAULTS_DIVISOR);
    if (counts.ru_minflt < (forked.due_at_faults ? forked.due_at_faults : gap) && !must_be_fresh)
        return forked.copied;
    int64_t shared = read_shared();
    forked.shared_at_first = forked.due_at_faults ? forked.shared_at_first : shared;
    forked.due_at_faults = counts.ru_minflt + gap;
    return forked.copied = forked.shared_at_first - shared;
}

int64_t usage_high_water(void) {
    struct rusage counts;
    return getrusage(RUSAGE_SELF, &counts) == 0 ? (int64_t)counts.ru_maxrss << 10 : 0;
}

// As glibc's struct mallinfo2, which older headers lack.
typedef struct {
    size_t in_arenas, free_chunks, fast_chunks, mappings, mapped, unused, fast_bytes, in_use, idle,
        top;
} glibc_figures;

__attribute__((weak, visibility("default"))) glibc_figures ask_glibc(void) __asm__("mallinfo2");

malloc_usage usage_of_malloc(void) {
    glibc_figures figures = ask_glibc ? ask_glibc() : (glibc_figures){0};
    return (malloc_usage){(int64_t)(figures.in_use + figures.mapped),
                          (int64_t)(figures.in_arenas + figures.mapped)};
}
