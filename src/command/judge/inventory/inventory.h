// The table of moment × site × holder → bytes, of which each verdict and each list is a query.
// These make one from what a process's journal said.
#pragma once

#include "judge/inventory/causes.h"

// With no causes. If it is `at_run_ends`, it has its moments.
inventory *inventory_new(process *one, memory_kind memory, gauge *total, bool at_run_ends);

inventory *inventory_at_run_ends(process *one, memory_kind memory);

// A last moment follows the checkpoints, with what is live as the journal ends. With `apart`, sites
// that do not repeat are in causes of their own, so that a model does not hide what its passes add.
inventory *inventory_at_checkpoints(process *one, gauge *total, bool apart);

// At a single moment. Its causes have their bytes, and the largest is first.
inventory *inventory_of_holdings(process *one, const holdings *held);
