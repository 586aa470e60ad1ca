// The judge. For each inventory, its rise = what is accused + what is excused + what is
// unexplained.
//
// Each cause is asked whether it kept rising, and if so, how much of that an excuse covers. Those
// that are neither accused nor excused are then asked together, so no byte goes unjudged.
#pragma once

#include "judge/inventory/causes.h"

// Gives each cause its verdict and its bytes. Joined causes take the place of their pieces.
void verdicts_give(inventory *table);

// At the moment at which the inventory was fullest. It must have a cause.
report_account verdicts_account(const inventory *table);
