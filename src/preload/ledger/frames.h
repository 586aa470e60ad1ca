// The frames of stacks, Python and native, interned for the life of the process.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "ledger/intern.h"

typedef struct site_frame {
    interned node;
    uint32_t id;
    uint32_t journal; // Which journal has it: see journal_generation. Under the boundary lock.
    bool native;
    _Atomic uint8_t traits; // What origins.c makes of it, or zero until it has looked.
    uint64_t place;         // The line, or the return address within the module's file.
    const char *file;       // Or the module's path.
    const char *name;       // The function, or the module's build ID.
} site_frame;

// It copies what it is given, and returns NULL when there is no memory.
site_frame *frame_intern(bool native, const char *file, const char *name, uint64_t place);
