// Reads the calling thread's Python frames without the GIL. They cannot change meanwhile: only
// this thread runs them, and it is here.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PYTHON_MOST_FRAMES = 256 };

typedef void python_frame_visitor(const char *file, const char *function, int line, void *context);

typedef struct {
    // Equal keys mean equal stacks, even after code objects have died and their addresses have
    // been reused. Zero when the thread has no Python frame.
    uint64_t (*key)(void);
    // Innermost first. The strings last only for the call.
    void (*visit)(python_frame_visitor *visitor, void *context);
} python_reader;

// Checks this interpreter's layout against its public API. NULL if they differ. Needs the GIL, and
// a Python frame on the stack.
const python_reader *python_reader_start(void);
