// The watcher's copy of its roster: it follows what the processes append, and adds its own records.
#pragma once

#include <stdio.h>

#include "journal/members.h"
#include "journal/roster.h"

typedef struct {
    roster list;
    FILE *file; // NULL until the roster exists.
    member_set members;
    char *loss; // A sentence, once records have been lost.
} logbook;

// Takes in what has been appended, and notices if the roster has been deleted.
void logbook_read(logbook *book);

// Under a bare preload the watcher and the first process's last report may be at work at once.
// Whoever has the lock, and has read, knows what the other has told the user.
void logbook_lock(logbook *book);
void logbook_unlock(logbook *book);

// A record for logbook_write, about this process.
cJSON *logbook_record(const char *type, identity who);

// Applies the record, appends it, and frees it. Pointers to members may not survive.
void logbook_write(logbook *book, cJSON *record);

void logbook_note_deletion(logbook *book);

// Whether the full report has been made, with nothing left undecided.
bool logbook_is_closed(const logbook *book);

void logbook_free(logbook *book);
