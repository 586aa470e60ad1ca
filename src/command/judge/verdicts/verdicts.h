// The judge. For each inventory, its rise = what is accused + what is excused + what is
// unexplained.
//
// Each cause is asked whether it kept rising, and if so, how much of that an excuse covers. Those
// that are neither accused nor excused are then asked together, so no byte goes unjudged.
#pragma once

#include "judge/inventory/causes.h"

// Gives each cause its verdict and its bytes. Joined causes take the place of their pieces.
void verdicts_give(inventory *table);

// At the moment at which the inventory was fullest.
typedef struct {
    int64_t rise;        // From nothing.
    int64_t accused;     // Of a holder, or of one stack.
    int64_t excused;     // By the table, or because it stopped rising.
    int64_t unexplained; // It is in no one place, or cannot be told. It never passes.
} account;

account verdicts_account(const inventory *table);
