#include "judge/findings/sections.h"

// The driver's figure is the one to trust, so parts that exceed it are cut, the least certain
// first.
static void split(report_books *books, const books_entry *entry, int64_t accused_objects) {
    int64_t idle = larger(0, entry->told.accounted - entry->told.rounding - entry->live);
    int64_t in_pools = entry->pools > 1 ? smaller(idle, entry->told.in_pools) : 0;
    int64_t stranded = smaller(idle - in_pools, entry->stranded);
    int64_t *parts = books->parts;
    memcpy(parts, entry->in_use, sizeof entry->in_use);
    parts[BOOKS_HELD] += stranded;
    parts[BOOKS_CACHE] = idle - in_pools - stranded;
    parts[BOOKS_OBJECTS] = larger(in_pools + entry->objects, accused_objects);
    parts[BOOKS_REMAINDER] = books->reconciled ? INT64_MAX : 0;
    const books_part order[BOOKS_PARTS] = {BOOKS_TENSORS,     BOOKS_LIBRARIES, BOOKS_HELD,
                                           BOOKS_ALLOCATIONS, BOOKS_CACHE,     BOOKS_OBJECTS,
                                           BOOKS_REMAINDER};
    int64_t most = books->reconciled ? entry->told.driver : INT64_MAX;
    for (const books_part *part = order; part < order + BOOKS_PARTS; part++)
        books->bytes += parts[*part] = larger(0, smaller(parts[*part], most - books->bytes));
}

static int64_t fullness(const books_entry *entry) {
    return entry->live + entry->told.in_pools +
           (entry->told.driver < 0 ? 0 : entry->told.driver - entry->told.accounted);
}

static const books_entry *entry_to_show(const gauge *device, bool is_running) {
    const books_entry *shown = &device->books.items[device->books.count - 1];
    if (is_running && device->asked_books.told.time_us > shown->told.time_us)
        return &device->asked_books;
    for (const books_entry *entry = shown; !is_running && entry-- > device->books.items;)
        shown = fullness(entry) > fullness(shown) ? entry : shown;
    return shown;
}

static report_books describe(const sweep *all, const process *one, const gauge *device,
                             bool is_running) {
    const books_entry *entry = entry_to_show(device, is_running);
    report_books books = {.pid = one->header.pid,
                          .rank = one->rank < 0 ? ABSENT : one->rank,
                          .device = entry->told.device,
                          .smi = gauge_smi_number(all, device),
                          .at_ms = larger(0, entry->told.time_us - all->started_us) / 1000,
                          .reconciled = entry->told.driver >= 0};
    split(&books, entry, device->accused_objects);
    return books;
}

static void check_figures(sweep *all, const process *one, const gauge *device) {
    size_t known = 0;
    size_t known_of_device = 0;
    ARRAY_EACH (entry, device->books) {
        known += entry->told.driver >= 0;
        known_of_device += entry->told.device_used > 0;
    }
    if (known == 0 && known_of_device == 0)
        sweep_add_blind_spot(all, false,
                             "NVML gave no figure for a process, as happens in some containers and "
                             "under MPS, so GPU memory that bypasses gpuleak's hooks was not seen. "
                             "With Docker, pass --pid=host.");
    else if ((known ? known : known_of_device) == 1 && device->books.count > 1 &&
             !one->seen[MEMORY_DEVICE])
        sweep_add_blind_spot(all, true,
                             "A process used the GPU only in ways that bypass gpuleak's hooks, and "
                             "its memory was measured just once. Mark its runs, as with "
                             "--run-function.");
}

void books_list(sweep *all) {
    report_books fullest[MOST_DEVICES] = {0};
    ARRAY_EACH (one, all->processes)
        ARRAY_EACH (device, (*one)->gauges) {
            if (device->books.count == 0)
                continue;
            check_figures(all, *one, device);
            bool is_running = (*one)->ending == ENDING_NOT_YET;
            report_books books = describe(all, *one, device, is_running);
            report_books *rival = &fullest[shown_device(books.device, books.smi) % MOST_DEVICES];
            if (is_running)
                *ARENA_APPEND(all->kept, all->report.books) = books;
            else if (books.bytes > rival->bytes)
                *rival = books;
        }
    bool any_running = all->report.books.count > 0;
    for (int device = 0; device < MOST_DEVICES && !any_running; device++)
        if (fullest[device].bytes > 0)
            *ARENA_APPEND(all->kept, all->report.books) = fullest[device];
}
