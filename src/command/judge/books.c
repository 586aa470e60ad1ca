#include "judge/books.h"

#include "judge/workspaces.h"

// As measured on an H100, the graph with 100 kernels.
enum { STREAM_BYTES = 560 << 10, GRAPH_BYTES = 350 << 10 };

books_part books_part_of(const process *one, size_t site) {
    const workspace_kind *workspace = workspace_at(one, site);
    memory_role role = one->sites.items[site].role;
    if (role_is_object(role))
        return workspace_is_librarys_object(one, site) ? BOOKS_LIBRARIES : BOOKS_OBJECTS;
    if (role == ROLE_HELD || (workspace && workspace->holder == HOLDER_PLAN_CACHE))
        return BOOKS_HELD;
    return workspace ? BOOKS_LIBRARIES : role == ROLE_BLOCK ? BOOKS_ALLOCATIONS : BOOKS_TENSORS;
}

static void note_objects(process *one, gauge *device, books_entry *entry) {
    ARRAY_EACH (index, device->object_sites) {
        alloc_site *site = &one->sites.items[*index];
        int64_t count = site->now.count;
        if (!entry->told.asked &&
            (!site->counts.count || site->counts.items[site->counts.count - 1].bytes != count))
            *ARRAY_APPEND(site->counts) = (trend_point){(int64_t)device->books.count, count};
        entry->work += count;
        if (site->role == ROLE_STREAM && site->part == BOOKS_LIBRARIES)
            entry->in_stream_pool += count * STREAM_BYTES;
        entry->pools += site->role == ROLE_POOL ? count : 0;
        entry->objects += count * (site->role == ROLE_STREAM  ? STREAM_BYTES
                                   : site->role == ROLE_GRAPH ? GRAPH_BYTES
                                                              : 0);
    }
}

void books_note(process *one, gauge *device, const books_record *told) {
    device->uuid = *told->uuid ? told->uuid : device->uuid;
    books_entry entry = {.told = *told, .runs_begun = process_run_count(one)};
    note_objects(one, device, &entry);
    ARRAY_EACH (total, one->gauges) {
        if (total->checkpoints.count == 0)
            continue;
        const checkpoint *last = &total->checkpoints.items[total->checkpoints.count - 1];
        entry.work += last->work;
        entry.steps = larger(entry.steps, last->steps ? last->steps + last->replays : 0);
    }
    memcpy(entry.in_use, device->in_use, sizeof entry.in_use);
    entry.live = device->live;
    // A private pool's split blocks are in both.
    entry.stranded = larger(0, device->caches.stranded - device->in_use[BOOKS_HELD]);
    if (told->asked) {
        device->asked_books = entry;
        return;
    }
    *ARRAY_APPEND(device->books) = entry;
    one->latest_us = larger(one->latest_us, told->time_us);
}

void books_end_run(process *one) {
    ARRAY_EACH (device, one->gauges)
        if (device->books.count && !device->books.items[device->books.count - 1].after_runs)
            device->books.items[device->books.count - 1].after_runs = one->ended.count;
}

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
           (entry->told.driver < 0 ? 0 : books_remainder(entry));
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
    ARRAY_EACH (entry, device->books)
        known += entry->told.driver >= 0;
    if (known == 0)
        judge_add_blind_spot(all,
                             "NVML gave no figure for a process, as happens in some containers and "
                             "under MPS, so GPU memory that bypasses gpuleak's hooks was not seen. "
                             "With Docker, pass --pid=host.",
                             false);
    else if (known == 1 && device->books.count > 1 && !one->seen[MEMORY_DEVICE])
        judge_add_blind_spot(all,
                             "A process used the GPU only in ways that bypass gpuleak's hooks, and "
                             "its memory was measured just once. Mark its runs, as with "
                             "--run-function.",
                             true);
}

void books_list(sweep *all) {
    size_t most = 0;
    ARRAY_EACH (one, all->processes)
        most += (*one)->gauges.count;
    LIST_RESERVE(all->kept, all->report.books, most);
    report_books fullest[MOST_DEVICES] = {0};
    ARRAY_EACH (one, all->processes)
        ARRAY_EACH (device, (*one)->gauges) {
            if (device->books.count == 0)
                continue;
            check_figures(all, *one, device);
            bool is_running = process_is_running(all, *one);
            report_books books = describe(all, *one, device, is_running);
            report_books *rival = &fullest[shown_device(books.device, books.smi) % MOST_DEVICES];
            if (is_running)
                LIST_ADD(all->report.books) = books;
            else if (books.bytes > rival->bytes)
                *rival = books;
        }
    bool any_running = all->report.books.count > 0;
    for (int device = 0; device < MOST_DEVICES && !any_running; device++)
        if (fullest[device].bytes > 0)
            LIST_ADD(all->report.books) = fullest[device];
}
