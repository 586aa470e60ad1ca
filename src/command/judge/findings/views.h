// Judges each inventory of a process, and chooses among their views of one cause.
#pragma once

#include "judge/findings/sweep.h"
#include "judge/inventory/causes.h"

typedef ARRAY(inventory *) inventory_list;

// Adds the causes that are worth a finding. They belong to the inventories, which are added too.
void views_find(sweep *all, process *one, inventory_list *tables, cause_list *found);
