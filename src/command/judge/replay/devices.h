// What a journal says of a GPU as a whole: its books, and the times that it ran out of memory.
#pragma once

#include "judge/replay/process.h"

books_part devices_part_of(const process *one, size_t site);

// Takes any record that is about one GPU: its size, books, caches or limit, or a failed request.
void devices_note(process *one, gauge *device, const record *entry);

// The latest entries of the books become those of the run that has just ended.
void devices_end_run(process *one);
