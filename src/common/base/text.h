// Users' text, made safe for the places where it is shown.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Whether the text contains, or starts with, any of the parts.
#define TEXT_HAS(text, ...) text_has_any(text, (const char *[]){__VA_ARGS__, NULL}, false)
#define TEXT_STARTS(text, ...) text_has_any(text, (const char *[]){__VA_ARGS__, NULL}, true)
bool text_has_any(const char *text, const char *const *parts, bool at_start);

// As in the kernel's files. `otherwise` if the label is not there, and zero if no number follows.
int64_t text_number_after(const char *text, const char *label, int64_t otherwise);

// Decodes the UTF-8 character at `text` and returns its length, or 0 if the bytes are invalid.
size_t text_decode(const char *text, uint32_t *character);

// Each function below copies `text` to `out`, cut between characters to fit `capacity` with its
// terminator, and returns `out`. Four times the length, plus one, always fits.

// Writes invalid bytes as \xNN, so the result is valid UTF-8.
char *text_valid(char *out, size_t capacity, const char *text);

// As text_valid, and also spells out control characters, newlines and bidirectional overrides.
char *text_printable(char *out, size_t capacity, const char *text);

// Keeps letters, digits, '-' and '_', and writes '_' for anything else.
char *text_file_name(char *out, size_t capacity, const char *text);
