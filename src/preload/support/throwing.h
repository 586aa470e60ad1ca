// Lets a hook hear of a C++ exception that passes through it. The compiler's own way to do that
// would link the library to libgcc.
#pragma once

#include <stdbool.h>

// Calls `call`. If that throws, `on_throw` is called, and the exception goes on its way.
void throwing_call(void (*call)(void *context),
                   void (*on_throw)(void *context, bool is_out_of_memory), void *context);
