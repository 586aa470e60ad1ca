#include "support/fence.h"

#include <errno.h>
#include <unistd.h>

// From linux/membarrier.h, which older toolchains lack.
enum { MEMBARRIER = 324, PRIVATE_EXPEDITED = 1 << 3, REGISTER_PRIVATE_EXPEDITED = 1 << 4 };

HOT_DATA atomic_bool fence_is_asymmetric;

static bool membarrier(int command) {
    int saved_errno = errno;
    bool done = syscall(MEMBARRIER, command, 0, 0) == 0;
    errno = saved_errno;
    return done;
}

void fence_prepare(void) {
    if (membarrier(REGISTER_PRIVATE_EXPEDITED))
        fence_is_asymmetric = true;
}

void fence_all_threads(void) {
    if (!fence_is_asymmetric || membarrier(PRIVATE_EXPEDITED))
        return;
    // The program has since forbidden the call. Hooks go back to full fences, and those that are
    // already past theirs get many times as long as a store can stay buffered.
    fence_is_asymmetric = false;
    usleep(10000);
}
