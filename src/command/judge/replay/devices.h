// What a journal says of a GPU as a whole: its books, and the times that it ran out of memory.
#pragma once

#include "judge/replay/process.h"

books_part devices_part_of(const process *one, size_t site);

void devices_note_books(process *one, gauge *device, const books_record *told);

// The latest entries of the books become those of the run that has just ended.
void devices_end_run(process *one);

// What is in use on the device beyond this process's blocks, when so much is in use in all.
int64_t devices_outside(const gauge *device, int64_t used);

// Splits the device's memory by owner. `site` is that of the request, or NO_INDEX.
void devices_note_failure(process *one, const out_of_memory_record *told, size_t site);
