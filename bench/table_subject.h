// A table under measurement. A process creates tables of only one subject, and never frees them.
#pragma once

#include <stdlib.h>

#include "ledger/table.h"

typedef struct {
    const char *name;
    void *(*create)(void);
    bool (*insert)(void *map, uint64_t key, table_value value);
    bool (*remove)(void *map, uint64_t key, table_value *value);
    // Around each thread's use. May be NULL.
    void (*enter)(void);
    void (*leave)(void);
} table_subject;

extern const table_subject table_mutex;
extern const table_subject table_urcu;
