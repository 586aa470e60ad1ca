// A total can rise though no one holder does: a leak may be spread over layers, or find a new
// holder each time. So causes that are neither accused nor excused are tried together: those whose
// paths begin alike, then those from one line of the user's, and last all the rest.
#pragma once

#include "judge/inventory/causes.h"

// Gives a cause its verdict and its size.
typedef void cause_judge(cause *subject);

// Where a joined cause is accused or undecided, it takes the place of its pieces.
void joins_try(inventory *table, cause_judge *judge);
