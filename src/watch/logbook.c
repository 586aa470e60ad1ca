#include "watch/logbook.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/lock.h"
#include "base/warn.h"
#include "journal/append.h"
#include "journal/format.h"

// Lines that make no sense are skipped: the judge reads the file again, and reports them.
static void read_new_lines(logbook *book) {
    char *line = NULL;
    size_t capacity = 0;
    clearerr(book->file);
    for (ssize_t length; (length = getline(&line, &capacity, book->file)) > 0;) {
        if (line[length - 1] != '\n') {
            fseek(book->file, -length, SEEK_CUR);
            break;
        }
        cJSON *record = cJSON_Parse(line);
        members_take(&book->members, record);
        cJSON_Delete(record);
    }
    free(line);
}

static bool was_deleted(const logbook *book) {
    struct stat held;
    struct stat named;
    if (fstat(fileno(book->file), &held) != 0)
        return errno == ESTALE;
    if (stat(book->list.path, &named) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    return held.st_ino != named.st_ino;
}

void logbook_read(logbook *book) {
    if (book->file && was_deleted(book)) {
        read_new_lines(book);
        fclose(book->file);
        book->file = NULL;
        // A script may well clear the folder before its first run.
        bool created = false;
        if (book->members.all.count == 0)
            roster_append(&book->list, "", &created);
        else if (!logbook_is_closed(book))
            logbook_note_deletion(book);
    }
    if (!book->file)
        book->file = fopen(book->list.path, "re");
    if (book->file)
        read_new_lines(book);
}

// The other may be stopped, and a line that is printed twice does less harm than a hang.
void logbook_lock(logbook *book) {
    if (book->file)
        lock_patiently(fileno(book->file), 2000);
}

void logbook_unlock(logbook *book) {
    if (book->file)
        flock(fileno(book->file), LOCK_UN);
}

cJSON *logbook_record(const char *type, identity who) {
    cJSON *record = cJSON_CreateObject();
    json_set_text(record, "type", type);
    if (who.pid)
        json_set_text(record, "who", identity_format(who).text);
    json_set_integer(record, "time_us", (int64_t)(clock_seconds(CLOCK_REALTIME) * 1e6));
    return record;
}

static const char *note_loss(logbook *book, const char *cause) {
    if (!book->loss) {
        book->loss = memory_format(JOURNAL_LOST, book->list.given->text[OPTION_OUT], cause);
        warn_user("%s", book->loss);
    }
    return book->loss;
}

void logbook_write(logbook *book, cJSON *record) {
    members_take(&book->members, record);
    char *text = cJSON_PrintUnformatted(record);
    char *line = memory_format("%s\n", text);
    bool created = false;
    int failure = roster_append(&book->list, line, &created);
    if (failure) {
        append_tear(book->list.path);
        note_loss(book, strerror(failure));
    }
    free(line);
    free(text);
    cJSON_Delete(record);
}

void logbook_note_deletion(logbook *book) {
    cJSON *record = logbook_record("blind_spot", (identity){0});
    json_set_text(record, "text", note_loss(book, JOURNAL_DELETED));
    json_set(record, "unjudged", cJSON_CreateTrue());
    logbook_write(book, record);
}

bool logbook_is_closed(const logbook *book) {
    size_t count = book->members.rosters.count;
    const cJSON *header = count ? book->members.rosters.items[count - 1] : NULL;
    return json_flag(header, "reported") && !*json_text(header, "undecided");
}

void logbook_free(logbook *book) {
    if (book->file)
        fclose(book->file);
    members_free(&book->members);
    free(book->loss);
}
