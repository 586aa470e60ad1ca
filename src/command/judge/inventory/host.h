// The inventory of a process's host memory. Its total is known at each sample, and its causes only
// at the splits. Between two of those, a cause that grew steadily follows the total. It also does
// before the first and after the last, for as long as the program is in the same code.
#pragma once

#include "judge/inventory/causes.h"

// `history` has the samples, and `main` is the process's other journal, or NULL. The inventory gets
// an owner of its own, whose one site and one gauge stand for host memory. What no split explains
// is a cause of the kind HOLDER_UNSEARCHED.
inventory *host_inventory(const process *history, const process *main);
