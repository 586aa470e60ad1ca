#include "journal/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/environment.h"
#include "base/warn.h"
#include "journal/roster_writer.h"
#include "records/append.h"
#include "records/encode.h"
#include "records/format.h"
#include "support/blind_spots.h"
#include "support/per_process.h"
#include "support/settings.h"

// A forked child abandons the queue, which another thread may have been growing.
static PER_PROCESS struct {
    enum { UNOPENED, OPEN, FAILED } state, host_state;
    char stem[PATH_MAX]; // The path, less its suffix.
    char host_stem[PATH_MAX];
    char *queue;
    size_t queued;
    size_t capacity;
    size_t written;
} journal;

// For a line of this length, and a terminator.
static bool make_room(size_t length) {
    if (journal.queued + length < journal.capacity)
        return true;
    size_t capacity = (journal.queued + length + 1) * 2;
    char *grown = realloc(journal.queue, capacity);
    if (!grown) {
        blind_spot_no_memory();
        return false;
    }
    journal.queue = grown;
    journal.capacity = capacity;
    return true;
}

void journal_put(const record *entry) {
    size_t room = journal.capacity - journal.queued;
    size_t length = record_encode(entry, room ? journal.queue + journal.queued : NULL, room);
    if (length < room)
        journal.queued += length;
    else if (make_room(length))
        journal.queued += record_encode(entry, journal.queue + journal.queued, length + 1);
}

void journal_put_line(const char *line) {
    if (make_room(strlen(line) + 1))
        journal.queued += (size_t)sprintf(journal.queue + journal.queued, "%s\n", line);
}

static const char *first_set(const char *const *variables) {
    while (variables[1] && !environment_get(*variables))
        variables++;
    return environment_get(*variables);
}
#define FIRST_SET(...) first_set((const char *[]){__VA_ARGS__, NULL})

static void put_header(bool of_host) {
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    journal_put(RECORD(
        process, .format = JOURNAL_FORMAT, .sweep = settings.given.text[OPTION_SWEEP],
        .time_us = clock_microseconds(), .host = host, .pid = settings.pid,
        .start_ticks = identity_of(settings.pid).start_ticks,
        .command = program_invocation_short_name, // Arguments may be secret.
        .python = settings.python, .of_host = of_host,
        .host_memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
        .tolerance = settings.tolerance, .run_function = settings.given.text[OPTION_RUN_FUNCTION],
        .in_process_run = roster_writer_is_part_of_run(),
        // torchrun's variables come first, as one Slurm task may start several ranks.
        .rank = FIRST_SET("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK"),
        .ranks = FIRST_SET("WORLD_SIZE", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"),
        .job = FIRST_SET("TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "MASTER_PORT"),
        // torchrun calls every job "none" unless told otherwise. Two at once differ in their port.
        .port = environment_get("TORCHELASTIC_RUN_ID") ? environment_get("MASTER_PORT") : NULL));
}

// Returns zero or an errno.
static int write_queue(const char *stem, const char *suffix, int flags) {
    char path[sizeof journal.stem + 16];
    snprintf(path, sizeof path, "%s%s", stem, suffix);
    int file = append_open(path, flags);
    int failure = file < 0 ? errno : append_and_close(file, journal.queue, journal.queued);
    journal.written += journal.queued;
    journal.queued = 0;
    return failure;
}

// Leaves a second journal that says why the first stopped. On a full disk that file stays empty,
// which the reader takes for a loss too.
static void give_up(int failure) {
    journal.state = FAILED;
    char text[PATH_MAX + 256];
    snprintf(text, sizeof text, JOURNAL_LOST, settings.given.text[OPTION_OUT],
             failure == ENOENT ? JOURNAL_DELETED : strerror(failure));
    warn_user("%s", text);
    put_header(false);
    journal_put(RECORD(blind_spot, .unjudged = true, .text = text));
    sweep_make_folder(settings.given.text[OPTION_OUT]);
    if (write_queue(journal.stem, "-lost" JOURNAL_SUFFIX, O_CREAT))
        roster_writer_give_up();
}

// Other machines write to the same folder, and a pid survives exec.
static void choose_stem(char stem[PATH_MAX]) {
    snprintf(stem, PATH_MAX, "%s/%s.%d-%" PRIx64, settings.given.text[OPTION_OUT],
             sweep_prefix_of(settings.given.text[OPTION_SWEEP]).text, (int)settings.pid,
             (uint64_t)clock_microseconds());
}

static int create_with_queue(const char *stem, const char *suffix) {
    bool has_folder = sweep_make_folder(settings.given.text[OPTION_OUT]);
    return has_folder ? write_queue(stem, suffix, O_CREAT | O_EXCL) : errno;
}

bool journal_open(void) {
    if (journal.state == UNOPENED) {
        choose_stem(journal.stem);
        journal.state = OPEN;
        put_header(false);
        int failure = create_with_queue(journal.stem, JOURNAL_SUFFIX);
        if (failure)
            give_up(failure);
        else
            roster_writer_note(RECORD(joined, 0));
    }
    return journal.state == OPEN;
}

void journal_commit(void) {
    const char *text = NULL;
    blind_spot_weight weight = STILL_JUDGED;
    while (blind_spots_take(&text, &weight)) {
        // A loss must reach the reader even when there is no memory to describe it.
        size_t before = journal.queued;
        journal_put(RECORD(blind_spot, .unjudged = weight == UNJUDGED, .text = text));
        if (journal.queued == before) {
            journal.queued = 0;
            give_up(ENOMEM);
            return;
        }
    }
    int failure = journal.queued ? write_queue(journal.stem, JOURNAL_SUFFIX, 0) : 0;
    if (failure)
        give_up(failure);
}

void journal_begin_host(void) {
    if (journal.queued) // A snapshot may have been left for the next commit.
        journal_commit();
    if (*journal.host_stem)
        return;
    choose_stem(journal.host_stem);
    put_header(true);
}

void journal_commit_host(void) {
    int failure = journal.host_state == FAILED ? 0
                  : journal.host_state == OPEN ? write_queue(journal.host_stem, HOST_SUFFIX, 0)
                                               : create_with_queue(journal.host_stem, HOST_SUFFIX);
    journal.queued = 0;
    journal.host_state = failure || journal.host_state == FAILED ? FAILED : OPEN;
    if (failure)
        blind_spot_warn(UNJUDGED, JOURNAL_LOST, settings.given.text[OPTION_OUT],
                        failure == ENOENT ? JOURNAL_DELETED : strerror(failure));
}

bool journal_started(void) {
    return journal.state != UNOPENED;
}

bool journal_failed(void) {
    return journal.state == FAILED;
}

size_t journal_bytes(void) {
    return journal.written;
}

const char *journal_stem(void) {
    return journal.stem;
}

uint32_t journal_generation(void) {
    return settings.forks + 1;
}
