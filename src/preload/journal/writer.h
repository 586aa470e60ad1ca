// Appends records to this process's journal. Callers hold the boundary lock.
#pragma once

#include "records/vocabulary.h"

// Creates the file with its header, if that has not been done. False if there is no journal to
// write to, and then nothing else here may be called.
bool journal_open(void);

// Whether journal_open has been tried, and whether anything has been lost since.
bool journal_started(void);
bool journal_failed(void);

// The file's path, less its suffix.
const char *journal_stem(void);

// How much has been written, that of host memory included.
size_t journal_bytes(void);

// Differs between a parent's journal and its forked child's. Never zero.
uint32_t journal_generation(void);

// Queues the record.
void journal_put(const record *entry);

// Queues a record that is already JSON on one line.
void journal_put_line(const char *line);

// Appends all that is queued in a single write, so that a kill leaves whole boundaries.
void journal_commit(void);

// Host memory has a journal of its own, since a helper such as a loader's worker has no other. What
// is queued between these two goes there, and they need no journal_open.
void journal_begin_host(void);
void journal_commit_host(void);
