#include "watch/roster_follower.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/warn.h"
#include "journal/decode.h"
#include "records/append.h"
#include "records/encode.h"
#include "records/format.h"

// Lines that make no sense are skipped: the judge reads the file again, and reports them.
static void take_line(roster_follower *follower, const char *line) {
    cJSON *json = cJSON_Parse(line);
    record entry;
    if (record_decode(json, &follower->kept, &follower->kept, &entry))
        roster_take(&follower->members, &entry, &follower->kept);
    cJSON_Delete(json);
}

static void read_new_lines(roster_follower *follower) {
    SCOPED char *line = NULL;
    size_t capacity = 0;
    clearerr(follower->file);
    for (ssize_t length; (length = getline(&line, &capacity, follower->file)) > 0;) {
        if (line[length - 1] != '\n') {
            fseek(follower->file, -length, SEEK_CUR);
            break;
        }
        take_line(follower, line);
    }
}

static bool was_deleted(const roster_follower *follower) {
    struct stat held;
    struct stat named;
    if (fstat(fileno(follower->file), &held) != 0)
        return errno == ESTALE;
    if (stat(follower->list.path, &named) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    return held.st_ino != named.st_ino;
}

void roster_follower_read(roster_follower *follower) {
    if (follower->file && was_deleted(follower)) {
        read_new_lines(follower);
        fclose(follower->file);
        follower->file = NULL;
        // A script may well clear the folder before its first run.
        bool created = false;
        if (follower->members.all.count == 0)
            roster_append(&follower->list, "", &created);
        else if (!roster_follower_is_closed(follower))
            roster_follower_note_deletion(follower);
    }
    if (!follower->file)
        follower->file = fopen(follower->list.path, "re");
    if (follower->file)
        read_new_lines(follower);
}

// The other may be stopped, and a line that is printed twice does less harm than a hang.
void roster_follower_lock(roster_follower *follower) {
    if (follower->file)
        lock_patiently(fileno(follower->file), 2000);
}

void roster_follower_unlock(roster_follower *follower) {
    if (follower->file)
        flock(fileno(follower->file), LOCK_UN);
}

static const char *note_loss(roster_follower *follower, const char *cause) {
    if (!follower->loss) {
        follower->loss = memory_format(JOURNAL_LOST, follower->list.given->text[OPTION_OUT], cause);
        warn_user("%s", follower->loss);
    }
    return follower->loss;
}

void roster_follower_write(roster_follower *follower, identity who, const record *given) {
    record entry = *given;
    identity_text name = identity_format(who);
    if (record_is_about_process(entry.type)) {
        entry.about.who = name.text;
        entry.about.time_us = clock_microseconds();
    }
    size_t size = record_encode(&entry, NULL, 0) + 1;
    SCOPED char *line = memory_new(size, 1);
    record_encode(&entry, line, size);
    take_line(follower, line);
    bool created = false;
    int failure = roster_append(&follower->list, line, &created);
    if (failure) {
        append_tear(follower->list.path);
        note_loss(follower, strerror(failure));
    }
}

void roster_follower_note_deletion(roster_follower *follower) {
    roster_follower_write(
        follower, (identity){0},
        RECORD(blind_spot, .unjudged = true, .text = note_loss(follower, JOURNAL_DELETED)));
}

bool roster_follower_is_closed(const roster_follower *follower) {
    const roster_header *header = roster_latest(&follower->members);
    return header && header->reported && !*header->undecided;
}

void roster_follower_free(roster_follower *follower) {
    if (follower->file)
        fclose(follower->file);
    arena_free(&follower->kept);
    free(follower->loss);
}
