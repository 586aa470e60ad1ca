// Added to libgpuleak.so, this lets a process switch its recording of tensors between two steps.
//
// It rewrites the slots through which PyTorch's libraries call the hooks. So "all" is the product's
// own code, with no test for a switch in it, and "idle" is PyTorch calling itself directly. A
// tensor must be freed in the mode in which it was made.
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "hooks/c10.h"
#include "ledger/tape.h"
#include "runs/books.h"
#include "runs/checkpoints.h"
#include "stack/backward.h"
#include "stack/capture.h"
#include "support/loaded.h"

typedef struct {
    void *alloc_cpu, *free_cpu, *report_usage;
} hook_set;

static hook_set real;
static uint32_t some_site[MEMORY_KINDS];

static inline void nothing_made(uint64_t address, uint64_t size, site_kind kind) {
    (void)address, (void)size, (void)kind;
    __asm__ volatile(""); // Or the hook would be folded into a jump.
}

static inline void nothing_freed(uint64_t address, site_kind kind) {
    nothing_made(address, 0, kind);
}

static inline void stack_made(uint64_t address, uint64_t size, site_kind kind) {
    (void)address;
    capture_site(kind, size, backward_borrow().site);
}

static inline void table_made(uint64_t address, uint64_t size, site_kind kind) {
    if (!some_site[kind.memory])
        some_site[kind.memory] = capture_site(kind, 0, 0);
    if (address)
        ledger_add_tensor(address, (table_value){.size = size, .site = some_site[kind.memory]},
                          kind);
}

// On a tape that nothing reports, and spread over as many sites as a step has. The workloads
// allocate on one thread at a time.
enum { TAPE_SITES = 128, TAPE_BYTES = 4096 };
static uint32_t first_site;
static tape_cursor cursor;

static inline void put_on_tape(uint64_t address, int64_t bytes) {
    if (address)
        tape_add(MOST_GAUGES - 1, &cursor, address, bytes,
                 first_site + 2 * (uint32_t)(hash_word(0, address) % TAPE_SITES), true);
}

static inline void tape_made(uint64_t address, uint64_t size, site_kind kind) {
    (void)size, (void)kind;
    put_on_tape(address, TAPE_BYTES);
}

static inline void tape_freed(uint64_t address, site_kind kind) {
    (void)kind;
    put_on_tape(address, -TAPE_BYTES);
}

#define DEFINE_HOOKS(mode, made, freed)                                                      \
    __attribute__((flatten)) static void *mode##_alloc(size_t size) {                        \
        void *address = ((__typeof__(alloc_cpu) *)real.alloc_cpu)(size);                     \
        made((uintptr_t)address, size, cpu_tensor);                                          \
        return address;                                                                      \
    }                                                                                        \
    __attribute__((flatten)) static void mode##_free(void *address) {                        \
        freed((uintptr_t)address, cpu_tensor);                                               \
        ((__typeof__(free_cpu) *)real.free_cpu)(address);                                    \
    }                                                                                        \
    __attribute__((flatten)) static void mode##_report(                                      \
        void *address, int64_t size, size_t allocated, size_t reserved, c10_device device) { \
        if (device.type == C10_CUDA && size < 0)                                             \
            freed((uintptr_t)address, device_tensor(device));                                \
        if (device.type == C10_CUDA && size > 0)                                             \
            made((uintptr_t)address, (uint64_t)size, device_tensor(device));                 \
        ((__typeof__(report_usage) *)real.report_usage)(address, size, allocated, reserved,  \
                                                        device);                             \
    }

DEFINE_HOOKS(empty, nothing_made, nothing_freed)
DEFINE_HOOKS(stack, stack_made, nothing_freed)
DEFINE_HOOKS(peak, tape_made, tape_freed)
DEFINE_HOOKS(table, table_made, ledger_remove_tensor)

static const struct {
    const char *name;
    const hook_set *hooks;
} modes[] = {
    {"idle", &real},
    {"empty hook", &(hook_set){empty_alloc, empty_free, empty_report}},
    {"stack only", &(hook_set){stack_alloc, stack_free, stack_report}},
    {"table only", &(hook_set){table_alloc, table_free, table_report}},
    {"peak only", &(hook_set){peak_alloc, peak_free, peak_report}},
    {"all", &(hook_set){alloc_cpu, free_cpu, report_usage}},
};

static hook_set chosen;
static struct {
    void **slot;
    void **target; // In `chosen`.
} links[1024];
static size_t link_count;

static void note_links(const struct dl_phdr_info *object, int64_t tag, int64_t size_tag) {
    const Elf64_Sym *symbols = loaded_dynamic_table(object, DT_SYMTAB);
    const char *strings = loaded_dynamic_table(object, DT_STRTAB);
    const Elf64_Rela *first = loaded_dynamic_table(object, tag);
    uintptr_t bytes = (uintptr_t)loaded_dynamic_table(object, size_tag) - object->dlpi_addr;
    uintptr_t page = (uintptr_t)getpagesize();
    for (size_t i = 0; first && i < bytes / sizeof *first; i++) {
        const char *name = strings + symbols[ELF64_R_SYM(first[i].r_info)].st_name;
        void **target = strcmp(name, ALLOC_CPU) == 0      ? &chosen.alloc_cpu
                        : strcmp(name, FREE_CPU) == 0     ? &chosen.free_cpu
                        : strcmp(name, REPORT_USAGE) == 0 ? &chosen.report_usage
                                                          : NULL;
        uintptr_t slot = object->dlpi_addr + first[i].r_offset;
        if (target && link_count < sizeof links / sizeof *links &&
            mprotect((void *)(slot & -page), page, PROT_READ | PROT_WRITE) == 0) {
            links[link_count].slot = (void **)slot;
            links[link_count++].target = target;
        }
    }
}

static int search_library(struct dl_phdr_info *object, size_t size, void *unused) {
    (void)size, (void)unused;
    if (strstr(object->dlpi_name, "/libc10") || strstr(object->dlpi_name, "/libtorch")) {
        note_links(object, DT_JMPREL, DT_PLTRELSZ);
        note_links(object, DT_RELA, DT_RELASZ);
    }
    return 0;
}

// Call it while no thread is allocating. Returns how many slots it has set.
EXPORTED size_t gpuleak_ablate(const char *mode) {
    if (!link_count) {
        real = (hook_set){loaded_find_function(ALLOC_CPU).address,
                          loaded_find_function(FREE_CPU).address,
                          loaded_find_function(REPORT_USAGE).address};
        dl_iterate_phdr(search_library, NULL);
        for (size_t i = 0; i < TAPE_SITES; i++) { // Their IDs go up in twos.
            uint32_t id = site_intern((site_kind){.context = &links[i]}, NULL, 0)->id;
            first_site = i ? first_site : id;
        }
    }
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        if (strcmp(modes[i].name, mode) != 0)
            continue;
        chosen = *modes[i].hooks;
        for (size_t link = 0; link < link_count; link++)
            *links[link].slot = *links[link].target;
        return link_count;
    }
    return 0;
}

// What the end of a window does, and the share of that which is the books.
EXPORTED void gpuleak_take_checkpoint(void) {
    checkpoints_end_window(MEMORY_DEVICE, 0, 0, 0);
}

EXPORTED void gpuleak_count_for_books(void) {
    books_count_checkpoint(gauge_index(MEMORY_DEVICE, 0));
}
