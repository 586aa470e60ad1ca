// A process's books on each GPU: all that it has there, split into parts.
#pragma once

#include "judge/model.h"

books_part books_part_of(const process *one, size_t site);

void books_note(process *one, gauge *device, const books_record *told);

// The latest entries become those of the run that has just ended.
void books_end_run(process *one);

static inline int64_t books_remainder(const books_entry *entry) {
    return entry->told.driver - entry->told.accounted;
}

// Adds them to the report, and says where the driver's figure was missing.
void books_list(sweep *all);
