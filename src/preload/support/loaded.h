// Looks into the libraries that are loaded, without dlsym or dlopen. So it is safe in an allocation
// hook, leaves dlerror alone, and sees libraries that were opened RTLD_LOCAL, as PyTorch's are.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    void *address; // NULL if no library defines it.
    size_t size;
} loaded_function;

// The first definition in a library that was loaded after this one. It finds a variable too.
loaded_function loaded_find_function(const char *name);

// The same, among the libraries that follow the one with the address `earlier`, if that is not
// NULL.
loaded_function loaded_find_function_after(const char *name, const void *earlier);

// The name of the exported function that has this address, or "". It reads all of that library's
// symbols, and is valid while the library stays loaded.
const char *loaded_name_at(const void *address);

typedef struct {
    const char *path; // "" for the program itself. Valid while the library stays loaded.
    uintptr_t bias;   // What the loader added to the addresses in the file.
    char build_id[65];
} loaded_module;

bool loaded_find_module(const void *address, loaded_module *module);

// The table that this entry of the library's dynamic section points to, or NULL.
struct dl_phdr_info;
const void *loaded_dynamic_table(const struct dl_phdr_info *object, int64_t tag);

// How many libraries this process has ever loaded, and unloaded.
typedef struct {
    uint64_t loads, unloads;
} loaded_counts;
loaded_counts loaded_count(void);

// Put these around a dlopen, or a child could inherit a library that is half loaded.
void loaded_hold_forks(void);
void loaded_release_forks(void);

void loaded_before_fork(void);
void loaded_after_fork_in_parent(void);
