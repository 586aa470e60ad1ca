#include "hooks/real.h"

#include <stdlib.h>

#include "base/warn.h"
#include "support/loaded.h"

void *real_find(_Atomic(void *) *known, const char *name) {
    void *real = loaded_find_function(name).address;
    if (!real) { // Without us, the loader would have refused to run this caller.
        warn_user("the program calls %s, which none of its libraries defines", name);
        abort();
    }
    atomic_store_explicit(known, real, memory_order_relaxed);
    return real;
}
