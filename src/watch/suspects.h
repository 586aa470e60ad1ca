// Follows the memory of a process whose run is over, from the grace period to its being freed.
#pragma once

#include "watch/logbook.h"
#include "watch/weigh.h"

typedef struct {
    size_t origin; // The member whose memory it is.
    double since;
    double killed_at; // Zero until --kill-orphans has acted.
    sharer_list sharers;
} suspect;

// Returns false, having freed it, once nothing more is to be done about the suspect. Sets `news` if
// the report has changed.
bool suspect_follow(suspect *case_file, logbook *book, bool may_accuse, bool *news);

// Whether it is not yet known to be an orphan, or is one that we are still ending.
bool suspect_is_pending(const suspect *case_file, const logbook *book);

// Adds to the roster the processes of this sweep that have GPU memory and never said so: the
// preload did not reach them, or they made a context and no allocation.
void suspects_find_strays(logbook *book);
