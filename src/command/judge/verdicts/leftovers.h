// The verdicts that need no rise: what waits for the collector, what goes too late, and what a
// failed run, a test or a native program has left for good.
#pragma once

#include "judge/inventory/causes.h"

// The cause has been judged by its rise, and has its bytes.
void leftovers_judge(cause *subject);

// For a native program with no runs: all that it has not freed by its end is lost.
void leftovers_accuse_unfreed(inventory *table);
