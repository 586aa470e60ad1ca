// The thread that waits at the mailbox, so that an idle process can answer. It runs only beside
// other threads, and leaves soon after the last: a process with one may count on that, to fork or
// to enter a namespace. It takes no signal, and keeps no process alive.
#pragma once

#include "records/mailbox.h"

// On the process's first thread, as the library starts and in a forked child.
void listener_note_first_thread(void);

// Starts it, unless it is running or would be the second thread. It calls `on_waking` for each
// ring, or after as many microseconds as that last returned.
void listener_start(mailbox *box, int64_t (*on_waking)(void));

// Makes a system call that a second thread would fail, with this one out of the way.
long listener_call_without(long number, long first, long second);

// In the parent. Python warns of a fork if it then counts several threads, and libraries end theirs
// as the process forks. If this one is all that is left, it goes too.
void listener_after_fork(void);
