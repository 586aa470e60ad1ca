// Where each CPython release keeps the fields that gpuleak reads without the public API.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Byte offsets, for 64-bit builds with the GIL. A "frame" is a PyFrameObject in 3.10 and a
// _PyInterpreterFrame later. -1 marks a field that the release lacks.
typedef struct {
    int minor;
    int thread_frame;       // To the current frame, or to the _PyCFrame that points to it.
    int cframe_frame;       // _PyCFrame.current_frame.
    int frame_previous;     // The caller.
    int frame_code;         // From 3.14 a tagged pointer: see PYTHON_TAG_BITS.
    int frame_instruction;  // 3.10: an int index. Later: a pointer into the code object.
    int frame_owner;        // A byte. See PYTHON_FIRST_SHIM_OWNER.
    int frame_locals;       // localsplus.
    int frame_object_frame; // PyFrameObject.f_frame.
    int code_file;          // co_filename.
    int code_name;          // co_name.
    int code_instructions;  // co_code_adaptive.
    int ascii_text;         // The characters of a compact ASCII string.
    int compact_text;       // The characters of any other compact string.
    int code_variables;     // The tuple of their names, in the order of a frame's slots.
} python_layout;

enum {
    PYTHON_TAG_BITS = 3,
    // Frames with this owner or a higher one mark an entry from C, and have no code of their own.
    PYTHON_FIRST_SHIM_OWNER = 3,
};

static inline const python_layout *python_layout_of(int minor) {
    static const python_layout layouts[] = {
        {10, 24, -1, 24, 32, 96, -1, 352, -1, 104, 112, -1, 48, 72, 72},
        {11, 56, 8, 48, 32, 56, 69, 72, 24, 112, 120, 184, 48, 72, 96},
        {12, 56, 0, 8, 0, 56, 70, 72, 24, 112, 120, 192, 40, 56, 96},
        {13, 72, -1, 8, 0, 56, 70, 72, 24, 112, 120, 200, 40, 56, 96},
        {14, 72, -1, 8, 0, 56, 74, 80, 24, 112, 120, 208, 40, 56, 96},
        {15, 72, -1, 8, 0, 56, 74, 80, 24, 112, 120, 208, 40, 56, 96},
    };
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        if (layouts[i].minor == minor)
            return &layouts[i];
    return NULL;
}
