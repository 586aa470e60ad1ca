#include "journal/folder.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "journal/reader.h"
#include "options/sweep.h"
#include "records/format.h"
#include "records/roster.h"
#include "util/index_map.h"

typedef struct {
    char *path;
    char *sweep;
    int64_t started_us;
} candidate;

static int has_suffix(const struct dirent *entry) {
    const char *dot = strrchr(entry->d_name, '.');
    return dot && (strcmp(dot, JOURNAL_SUFFIX) == 0 || strcmp(dot, ROSTER_SUFFIX) == 0);
}

static record_outcome take_header(const record *header, void *context) {
    candidate *journal = context;
    journal->sweep = memory_copy_text(header->process.sweep);
    journal->started_us = header->process.time_us;
    return RECORD_ENOUGH;
}

// As in SWEEP.PID-TIME.jsonl. The folder may also hold the user's own .jsonl files.
static bool is_named_as_ours(const char *name) {
    const char *dot = strchr(name, '.');
    size_t digits = strspn(dot + 1, "0123456789");
    return digits > 0 && dot[1 + digits] == '-';
}

// A journal whose header cannot be read still counts against the sweep that its name gives.
static bool identify(candidate *journal, const char *name) {
    struct stat status;
    if (stat(journal->path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    arena texts = {0};
    journal_reading reading = journal_read_path(journal->path, &texts, take_header, journal);
    arena_free(&texts);
    if (journal->sweep)
        return true;
    if (reading.condition != JOURNAL_TOO_NEW && !is_named_as_ours(name))
        return false;
    journal->sweep = memory_format("%.*s", (int)strcspn(name, "."), name);
    journal->started_us = (int64_t)status.st_mtim.tv_sec * 1000000 + status.st_mtim.tv_nsec / 1000;
    return true;
}

static uint64_t key_of(const char *sweep) {
    return hash_text(HASH_SEED, sweep_prefix_of(sweep).text);
}

bool journal_set_find(journal_set *set, const char *folder, const char *sweep) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, has_suffix, versionsort);
    *set = (journal_set){.sweep = memory_copy_text(sweep ? sweep : "")};
    if (count < 0)
        return false;

    SCOPED ARRAY(candidate) journals = {0};
    int64_t latest = INT64_MIN;
    for (int i = 0; i < count; i++) {
        candidate journal = {.path = memory_format("%s/%s", folder, entries[i]->d_name)};
        if (identify(&journal, entries[i]->d_name))
            *ARRAY_APPEND(journals) = journal;
        else
            free(journal.path);
        if (!sweep && journal.sweep && journal.started_us > latest) {
            latest = journal.started_us;
            free(set->sweep);
            set->sweep = memory_copy_text(journal.sweep);
        }
        free(entries[i]);
    }
    free(entries);
    set->latest_us = latest;

    SCOPED index_map others = {0};
    ARRAY_EACH (journal, journals) {
        if (key_of(journal->sweep) == key_of(set->sweep)) {
            *ARRAY_APPEND(set->paths) = journal->path;
        } else {
            index_map_claim(&others, key_of(journal->sweep), 0);
            free(journal->path);
        }
        free(journal->sweep);
    }
    set->other_sweeps = others.count;
    return true;
}

void journal_set_free(journal_set *set) {
    ARRAY_EACH (path, set->paths)
        free(*path);
    free(set->paths.items);
    free(set->sweep);
}
