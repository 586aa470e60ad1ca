// Judges each inventory of a process, and chooses among their views of one cause.
#pragma once

#include "judge/findings/sweep.h"
#include "judge/inventory/causes.h"

// Adds the causes that are worth a finding.
void views_find(sweep *all, process *one, cause_list *found);
