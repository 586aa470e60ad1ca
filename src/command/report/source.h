#pragma once

#include <stdio.h>

#include "report/report.h"

// The line of code at a frame of the user's own, without its indentation. "" for a library's frame,
// or if the file cannot be read here. The caller frees the result.
char *source_line(const report_frame *frame);

// Whether source_line() would hide any of this line.
bool source_has_secret(const char *path, int64_t line);

// NULL unless it is a regular file of a size that source has.
FILE *source_open(const char *path);

// The file's path from the folder, for the caller to free. NULL if it lies outside that.
char *source_path_under(const char *folder, const char *file);
