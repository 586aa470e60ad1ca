// Keeps every other thread from taking the GIL, even while this one lets go of it.
#pragma once

#include <stdbool.h>

// With the GIL held, as early as can be, and again after a fork. While there is only one thread,
// this makes every later reservation safer.
void gil_prepare(void);

// With the GIL held. False if this interpreter's GIL is not laid out as gil.c expects.
bool gil_find(void);

// With the GIL held, after gil_find. If another thread has already asked for the GIL, the next
// release waits for it to be taken, and so for gil_unreserve. No thread can ask from here on.
void gil_reserve(void);

// On the thread that reserved it. A signal handler may call it only if gil_is_idle, and if it has
// interrupted a system call.
void gil_unreserve(void);

// Whether the thread that reserved it has let go of it, and is not in the middle of that.
bool gil_is_idle(void);

// With the GIL held. Sleeps without it.
void gil_nap(unsigned microseconds);

// Whether this is the only thread that Python knows of.
bool gil_has_one_thread(void);
