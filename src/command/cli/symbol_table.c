#include "cli/symbol_table.h"

static void read_table(symbol_table *table, Dwfl_Module *module) {
    for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr start = 0;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &start, NULL, NULL, NULL);
        if (name && symbol.st_size && symbol.st_shndx != SHN_UNDEF &&
            GELF_ST_TYPE(symbol.st_info) != STT_TLS)
            *ARRAY_APPEND(*table) =
                (symbol_extent){start, symbol.st_size, name, GELF_ST_BIND(symbol.st_info)};
    }
}

// Of equal aliases libdw takes the first. Any harder choice is left to it.
const char *symbol_table_find(symbol_table *table, Dwfl_Module *module, GElf_Addr address) {
    if (!table->count)
        read_table(table, module);
    const symbol_extent *found = NULL;
    bool is_plain = true;
    ARRAY_EACH (next, *table) {
        if (address - next->start >= next->size)
            continue;
        found = found ? found : next;
        is_plain &= next->start == found->start && next->size == found->size &&
                    next->binding == found->binding;
    }
    return found && is_plain && *found->name ? found->name : dwfl_module_addrname(module, address);
}
