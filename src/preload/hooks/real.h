// The function that a hook on a C++ library stands in front of.
#pragma once

#include <stdatomic.h>

#include "support/hot_path.h"

RARE_PATH void *real_find(_Atomic(void *) *known, const char *name);

// Has the type of `hook`. `name` is the mangled one.
#define REAL(hook, name)                                                  \
    __extension__({                                                       \
        static HOT_DATA _Atomic(void *) known;                            \
        void *found = atomic_load_explicit(&known, memory_order_relaxed); \
        (__typeof__(hook) *)(found ? found : real_find(&known, name));    \
    })
