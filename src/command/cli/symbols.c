#include "cli/symbols.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "cli/symbol_table.h"
#include "util/index_map.h"
#include "util/memory.h"

typedef struct {
    Dwfl *session;
    Dwfl_Module *module; // NULL if the file is gone, or is no longer the one that ran.
    symbol_table symbols;
} opened_module;

static ARRAY(opened_module) modules;
static index_map module_by_key;

static bool has_build_id(Dwfl_Module *module, const char *expected) {
    const unsigned char *bits = NULL;
    GElf_Addr unused = 0;
    int length = dwfl_module_build_id(module, &bits, &unused);
    char actual[65] = "";
    for (size_t i = 0; (int)i < length && i < sizeof actual / 2; i++)
        snprintf(actual + i * 2, 3, "%02x", bits[i]);
    return strcmp(actual, expected) == 0;
}

// Valid until the next call.
static opened_module *open_module(const char *path, const char *build_id) {
    static const Dwfl_Callbacks callbacks = {.find_debuginfo = dwfl_standard_find_debuginfo,
                                             .section_address = dwfl_offline_section_address};
    size_t index = index_map_claim(&module_by_key, hash_text(hash_text(HASH_SEED, path), build_id),
                                   modules.count);
    if (index < modules.count)
        return &modules.items[index];

    unsetenv("DEBUGINFOD_URLS"); // Or libdw would go to the network.
    opened_module *opened = ARRAY_APPEND(modules);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        !(opened->session = dwfl_begin(&callbacks)))
        return opened;
    Dwfl_Module *module = dwfl_report_elf(opened->session, path, path, -1, 0, true);
    dwfl_report_end(opened->session, NULL, NULL);
    opened->module = module && has_build_id(module, build_id) ? module : NULL;
    return opened;
}

// libstdc++ has the only demangler that every machine with CUDA has. The caller frees the result.
static char *readable(const char *symbol) {
    typedef char *demangler(const char *symbol, char *out, size_t *length, int *status);
    static demangler *demangle;
    static bool looked;
    bool mangled = strncmp(symbol, "_Z", 2) == 0;
    if (mangled && !looked) {
        looked = true;
        void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
        demangle = library ? (demangler *)dlsym(library, "__cxa_demangle") : NULL;
    }
    int status = 0;
    char *name = mangled && demangle ? demangle(symbol, NULL, NULL, &status) : NULL;
    return name ? name : memory_copy_text(symbol);
}

// A file of the user's also holds code that is not theirs: inlined headers, and the CUDA runtime.
static bool is_library(const char *module, const char *function, const char *file) {
    const char *name = basename(module);
    // A Python that was built from source, as pyenv's is, has debug information for all of these.
    if (!files_is_users(module) || TEXT_STARTS(name, "libpython3", "python3", "libffi."))
        return true;
    if (*file)
        return TEXT_STARTS(file, "/usr/include/", "/usr/lib/") ||
               TEXT_HAS(file, "/include/cuda", "/include/thrust/", "/include/cccl/");
    // NVIDIA's have no debug information, which tells them from a user's libcustom.so.
    return TEXT_STARTS(name, "libcu", "libnccl", "libnv") || !*function ||
           TEXT_STARTS(function, "cuda") || strstr(function, "cudart") ||
           strcmp(function, "_start") == 0;
}

typedef struct {
    frame_list list;
    arena *kept;
} named_frames;

static void append(named_frames *frames, const char *module, const char *symbol, const char *file,
                   int line) {
    SCOPED char *function = readable(symbol ? symbol : "");
    file = file ? file : "";
    *ARENA_APPEND(frames->kept, frames->list) = (report_frame){
        arena_text(frames->kept, *function ? function : "?"), arena_text(frames->kept, file),
        module, line, is_library(module, function, file)};
}

typedef struct {
    const char *file;
    int line;
} source_place;

static source_place call_site_of(Dwarf_Die *unit, Dwarf_Die *inlined) {
    Dwarf_Attribute attribute;
    Dwarf_Word file = 0;
    Dwarf_Word line = 0;
    Dwarf_Files *files = NULL;
    if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) != 0 ||
        dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) != 0 ||
        dwarf_getsrcfiles(unit, &files, NULL) != 0)
        return (source_place){0};
    return (source_place){dwarf_filesrc(files, file, NULL, NULL), (int)line};
}

// The caller frees the result. Debug information may give a path relative to the build's folder.
static char *full_path(Dwarf_Die *unit, const char *file) {
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    if (!file)
        return NULL;
    return *file == '/' || !folder ? memory_copy_text(file) : memory_format("%s/%s", folder, file);
}

// Appends the calls that were inlined at the address, and returns where the outermost stands.
static source_place append_inlined(named_frames *frames, const char *path, Dwarf_Die *unit,
                                   Dwarf_Addr address) {
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    source_place place = {row ? dwarf_linesrc(row, NULL, NULL) : NULL, 0};
    dwarf_lineno(row, &place.line);

    // The first query stops at the innermost inlined call; the second gives all that enclose it.
    Dwarf_Die *nearest = NULL;
    Dwarf_Die *scopes = NULL;
    int count =
        dwarf_getscopes(unit, address, &nearest) > 0 ? dwarf_getscopes_die(nearest, &scopes) : 0;
    for (int i = 0; i < count && dwarf_tag(&scopes[i]) != DW_TAG_subprogram; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        SCOPED char *file = full_path(unit, place.file);
        append(frames, path, dwarf_diename(&scopes[i]), file, place.line);
        place = call_site_of(unit, &scopes[i]);
    }
    free(nearest);
    free(scopes);
    return place;
}

// libdw's own lookup needs .debug_aranges, which clang does not write.
static Dwarf_Die *unit_at(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias) {
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) > 0)
        return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) > 0)
            break;
    return unit;
}

static void append_all(named_frames *frames, const frame_record *frame) {
    const char *path = frame->module;
    opened_module *opened = open_module(path, frame->build_id);
    Dwfl_Module *module = opened->module;
    if (!module) {
        append(frames, path, NULL, NULL, 0);
        return;
    }
    // One back from the return address is inside the call, and so on its line.
    Dwarf_Addr address = (Dwarf_Addr)frame->offset - 1;
    Dwarf_Addr bias = 0;
    Dwarf_Die *unit = unit_at(module, address, &bias);
    source_place place =
        unit ? append_inlined(frames, path, unit, address - bias) : (source_place){0};
    SCOPED char *file = full_path(unit, place.file);
    append(frames, path, symbol_table_find(&opened->symbols, module, address), file, place.line);
}

frame_list symbols_name_frame(const frame_record *frame, arena *kept) {
    named_frames frames = {.kept = kept};
    append_all(&frames, frame);
    return frames.list;
}

void symbols_close(void) {
    ARRAY_EACH (opened, modules) {
        free(opened->symbols.items);
        dwfl_end(opened->session);
    }
    free(modules.items);
    modules = (__typeof__(modules)){0};
    index_map_free(&module_by_key);
}

#ifdef __SANITIZE_ADDRESS__
// Some releases of libdw lose an array when an address is in no scope.
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:libdw.so";
}
#endif
