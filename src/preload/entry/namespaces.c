// The kernel refuses some namespaces to a process with several threads. A program may ask for one
// just after it has joined its own, before the listener has noticed.
#include <sched.h>

#include "hooks/record.h"
#include "processes/listener.h"

EXPORTED int unshare(int flags) {
    return (int)listener_call_without(SYS_unshare, flags, 0);
}

EXPORTED int setns(int fd, int nstype) {
    return (int)listener_call_without(SYS_setns, fd, nstype);
}
