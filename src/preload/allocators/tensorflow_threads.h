// TensorFlow runs a tf.function, and much of an input pipeline, on threads of its own, which have
// neither the user's frames nor a run. Each task that is handed to one borrows both from the call
// that it serves.
#pragma once

#include "hooks/copies.h"
#include "stack/backward.h"

#define TSL_HOME "libtensorflow"

// In a hook: the function that its caller meant.
#define TSL_COPY(name) copies_find(name, TSL_HOME, __builtin_return_address(0))

// Before this thread's allocation is recorded.
void tensorflow_find_caller(void);
