// Finds the statements, string literals and comments of source code, and nothing of its grammar.
// What it cannot make sense of, it takes for more of the same literal or statement.
#pragma once

#include <stdbool.h>

typedef enum { LANGUAGE_PYTHON, LANGUAGE_C } language;

typedef enum { PIECE_CODE, PIECE_STRING, PIECE_COMMENT } piece_kind;

typedef struct {
    piece_kind kind;
    char *start; // These two are inside its quotes or marks.
    char *end;
    char *next;
} piece;

// The literal or comment that begins at `at`, or else one word or character. `at` is not the end.
piece literals_piece_at(char *at, language written_in);

// Past the end of the first line that leaves no bracket or literal open, and is not continued. In C
// that is the end of a whole function.
char *literals_statement_end(char *code, language written_in);
