// Turns a line's JSON into a record of today's format. Nothing past this edge sees JSON.
#pragma once

#include <cJSON.h>

#include "records/vocabulary.h"
#include "util/arena.h"

// Lists of integers, which are the bulk of a journal, are put in `passing`, and the rest in `kept`.
// False if it is no record, or a list has items of the wrong kind.
bool record_decode(const cJSON *json, arena *kept, arena *passing, record *out);

// An object's members that are scalars.
pair_list record_decode_pairs(const cJSON *object, arena *kept);

// A member whose value is this text.
pair record_decode_pair(const char *name, const char *text, arena *kept);
