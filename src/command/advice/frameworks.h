// What the advice says differently for one framework. One that has no row gets PyTorch's.
#pragma once

typedef struct framework {
    const char *folder;    // In the path of each of its files.
    const char *too_large; // For work that does not fit the GPU.
    // For its tensors that pile up with no Python holder. Each lacks its full stop.
    const char *unheld;
    const char *session_file; // If this is on their stack, the next takes that one's place.
    const char *unheld_in_session;
} framework;

// NULL for a file of any other.
const framework *framework_of(const char *file);
