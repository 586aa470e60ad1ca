// Finds the symbol that an address is in. libdw goes through a module's whole table for each
// address, which in PyTorch's libraries takes 20 ms. This reads the table once.
#pragma once

#include <elfutils/libdwfl.h>

#include "util/memory.h"

typedef struct {
    GElf_Addr start;
    GElf_Xword size;
    const char *name;
    int binding;
} symbol_extent;

// Zeroed until its first use. Its owner frees `items`.
typedef ARRAY(symbol_extent) symbol_table;

// The same as dwfl_module_addrname, since fingerprints are made of these names.
const char *symbol_table_find(symbol_table *table, Dwfl_Module *module, GElf_Addr address);
