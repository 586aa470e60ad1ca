// For C++ functions of which a process may have several copies. JAX, torch_xla and others build
// TensorFlow's `tsl` into themselves, each in a release of its own. Where one of them binds to such
// a function by symbol, our hook gets the call, and must hand it to the copy that it was meant for.
#pragma once

#include <stdbool.h>

typedef struct {
    void *function;
    bool is_foreign; // It is not the home library's.
} real_copy;

// The definition in the library that has the code at `caller`. Otherwise that of a library whose
// file name begins with `home`, or else any. `name` must be a literal.
real_copy copies_find(const char *name, const char *home, const void *caller);

// Whether such a library defines it. It is slow.
bool copies_has(const char *name, const char *home);
