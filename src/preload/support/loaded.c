#include "support/loaded.h"

#include <elf.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "support/per_process.h"

// A child inherits the loader's lock as it was, so a fork and a walk wait for each other. Neither
// waits long: the other may be the code that a signal interrupted, or be waiting for this thread.
enum { PATIENCE = 2000, PAUSE_US = 100 };
static PER_PROCESS atomic_int walks;
static PER_PROCESS atomic_int forks;

void loaded_hold_forks(void) {
    walks++;
    for (int waits = 0; forks > 0 && waits < PATIENCE; waits++) {
        walks--;
        usleep(PAUSE_US);
        walks++;
    }
}

void loaded_release_forks(void) {
    walks--;
}

static int walk(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context) {
    loaded_hold_forks();
    int result = dl_iterate_phdr(visit, context);
    loaded_release_forks();
    return result;
}

void loaded_before_fork(void) {
    forks++;
    for (int waits = 0; walks > 0 && waits < PATIENCE; waits++)
        usleep(PAUSE_US);
}

void loaded_after_fork_in_parent(void) {
    forks--;
}

static const Elf64_Phdr *find_segment(const struct dl_phdr_info *object, uint32_t type) {
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == type)
            return &object->dlpi_phdr[i];
    return NULL;
}

static bool contains(const struct dl_phdr_info *object, const void *address) {
    uintptr_t offset = (uintptr_t)address - object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

const void *loaded_dynamic_table(const struct dl_phdr_info *object, int64_t tag) {
    const Elf64_Phdr *segment = find_segment(object, PT_DYNAMIC);
    if (!segment)
        return NULL;
    for (const Elf64_Dyn *entry = (const void *)(object->dlpi_addr + segment->p_vaddr);
         entry->d_tag != DT_NULL; entry++) {
        // The loader relocates these in place, except where the section is read-only.
        uintptr_t address = entry->d_un.d_ptr;
        if (entry->d_tag == tag)
            return (const void *)(address < object->dlpi_addr ? address + object->dlpi_addr
                                                              : address);
    }
    return NULL;
}

static bool defines(const Elf64_Sym *symbol, const char *strings, const char *name) {
    int type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && (type == STT_FUNC || type == STT_OBJECT) &&
           strcmp(strings + symbol->st_name, name) == 0;
}

static const Elf64_Sym *find_symbol(const struct dl_phdr_info *object, const char *name) {
    const Elf64_Sym *symbols = loaded_dynamic_table(object, DT_SYMTAB);
    const char *strings = loaded_dynamic_table(object, DT_STRTAB);
    const uint32_t *gnu = loaded_dynamic_table(object, DT_GNU_HASH);
    if (!symbols || !strings)
        return NULL;
    if (!gnu) { // NVIDIA's libraries have only the older table, whose second word is the count.
        const uint32_t *older = loaded_dynamic_table(object, DT_HASH);
        for (uint32_t i = 0; older && i < older[1]; i++)
            if (defines(&symbols[i], strings, name))
                return &symbols[i];
        return NULL;
    }

    uint32_t hash = 5381;
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    uint32_t bucket_count = gnu[0];
    uint32_t first_hashed = gnu[1];
    const uint32_t *buckets = gnu + 4 + (size_t)gnu[2] * 2;
    const uint32_t *chains = buckets + bucket_count;
    for (uint32_t i = bucket_count ? buckets[hash % bucket_count] : 0; i && i >= first_hashed;
         i++) {
        if (defines(&symbols[i], strings, name))
            return &symbols[i];
        if (chains[i - first_hashed] & 1)
            break;
    }
    return NULL;
}

typedef struct {
    const char *name;
    const void *after; // NULL once its library has been passed.
    loaded_function found;
} function_search;

static int search_for_function(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    function_search *search = context;
    if (search->after) {
        search->after = contains(object, search->after) ? NULL : search->after;
        return 0;
    }
    const Elf64_Sym *symbol = find_symbol(object, search->name);
    if (symbol)
        search->found =
            (loaded_function){(void *)(object->dlpi_addr + symbol->st_value), symbol->st_size};
    return symbol != NULL;
}

loaded_function loaded_find_function(const char *name) {
    return loaded_find_function_after(name, NULL);
}

loaded_function loaded_find_function_after(const char *name, const void *earlier) {
    function_search search = {.name = name,
                              .after = earlier ? earlier : (const void *)search_for_function};
    walk(search_for_function, &search);
    return search.found;
}

// Only the end of the last chain tells how many symbols there are.
static uint32_t count_symbols(const uint32_t *gnu) {
    const uint32_t *buckets = gnu + 4 + (size_t)gnu[2] * 2;
    uint32_t last = 0;
    for (uint32_t i = 0; i < gnu[0]; i++)
        last = buckets[i] > last ? buckets[i] : last;
    while (last && !(buckets[gnu[0] + last - gnu[1]] & 1))
        last++;
    return last + 1;
}

typedef struct {
    const void *address;
    const char *name;
} name_search;

static int search_for_name(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    name_search *search = context;
    if (!contains(object, search->address))
        return 0;
    const Elf64_Sym *symbols = loaded_dynamic_table(object, DT_SYMTAB);
    const char *strings = loaded_dynamic_table(object, DT_STRTAB);
    const uint32_t *gnu = loaded_dynamic_table(object, DT_GNU_HASH);
    uintptr_t offset = (uintptr_t)search->address - object->dlpi_addr;
    for (uint32_t i = symbols && strings && gnu ? count_symbols(gnu) : 0; i-- > 0;)
        if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
            offset - symbols[i].st_value < symbols[i].st_size)
            search->name = strings + symbols[i].st_name;
    return 1;
}

const char *loaded_name_at(const void *address) {
    name_search search = {address, ""};
    walk(search_for_name, &search);
    return search.name;
}

static void read_build_id(const struct dl_phdr_info *object, loaded_module *module) {
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        const unsigned char *at = (const void *)(object->dlpi_addr + segment->p_vaddr);
        // Segments aligned to 8 hold only property notes, which are padded differently.
        if (segment->p_type != PT_NOTE || segment->p_align > 4 || !contains(object, at))
            continue;
        for (const unsigned char *end = at + segment->p_memsz; at + sizeof(Elf64_Nhdr) <= end;) {
            const Elf64_Nhdr *note = (const void *)at;
            const unsigned char *value = at + sizeof *note + ((note->n_namesz + 3) & ~3U);
            at = value + ((note->n_descsz + 3) & ~3U);
            if (at > end || note->n_type != NT_GNU_BUILD_ID || note->n_namesz != 4)
                continue;
            for (size_t j = 0; j < note->n_descsz && j < sizeof module->build_id / 2; j++)
                snprintf(module->build_id + j * 2, 3, "%02x", value[j]);
            return;
        }
    }
}

typedef struct {
    const void *address;
    loaded_module *found;
} module_search;

static int search_for_module(struct dl_phdr_info *object, size_t size, void *context) {
    (void)size;
    module_search *search = context;
    if (!contains(object, search->address))
        return 0;
    *search->found = (loaded_module){.path = object->dlpi_name, .bias = object->dlpi_addr};
    read_build_id(object, search->found);
    return 1;
}

bool loaded_find_module(const void *address, loaded_module *module) {
    return walk(search_for_module, &(module_search){address, module}) != 0;
}

static int read_counts(struct dl_phdr_info *object, size_t size, void *counts) {
    (void)size;
    *(loaded_counts *)counts = (loaded_counts){object->dlpi_adds, object->dlpi_subs};
    return 1;
}

loaded_counts loaded_count(void) {
    loaded_counts counts = {0};
    walk(read_counts, &counts);
    return counts;
}
