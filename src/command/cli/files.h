// Writes a file so that a reader sees the old one or the new one, whole.
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    FILE *out; // NULL if the file could not be begun.
    char *path;
    char *temporary;
    int failure;
} file_in_progress;

// False for a path that is not a regular file, such as /dev/stdout. That is written in place.
bool files_is_replaced(const char *path);

// What a link leads to, so that it too can be replaced whole. Else, and for a descriptor's name
// such as /dev/stdout, the path itself. The caller frees it.
char *files_follow_link(const char *path);

file_in_progress files_begin(const char *path);

// On failure, says why on stderr and leaves the old file.
bool files_commit(file_in_progress *file);

// Zero if the file could be written now, or else an errno. Only its folders are made.
int files_try(const char *path);
