#include "cli/why.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>

#include "advice/advice.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "cli/arguments.h"
#include "cli/judging.h"
#include "cli/symbols.h"
#include "cli/unwatched.h"
#include "gate/gate.h"
#include "journal/folder.h"
#include "watch/asking.h"
#include "watch/procfs.h"

static pid_t read_pid(char **words) {
    if (arguments_is_help(words[0])) {
        puts("Usage: gpuleak why PID\n\n"
             "Ask a running process of yours who holds its memory, and what has grown since it\n"
             "was last asked. The watched processes that it has started are asked too. One that\n"
             "gpuleak does not watch can be asked if it is Python 3.14 or later.");
        exit(EXIT_SUCCESS);
    }
    if (!words[0] || words[1])
        arguments_refuse("why takes one pid, and `gpuleak ps` lists them. To watch a program named "
                         "why, put -- before it");
    char *end = NULL;
    long pid = strtol(words[0], &end, 10);
    if (*end || pid <= 0 || pid > INT_MAX)
        arguments_refuse("'%s' is not a pid. `gpuleak ps` lists them", words[0]);
    return (pid_t)pid;
}

// Root is refused too: it would be reading whatever file the process named.
static void check_is_ours(pid_t pid) {
    uid_t owner = procfs_user(pid);
    process_status status;
    if (owner == NO_USER || !process_read_status(pid, &status) || !process_is_alive(&status))
        arguments_refuse("no process with pid %d is running here. In a container, nvidia-smi may "
                         "give the host's pids, and `gpuleak ps` gives the right ones",
                         (int)pid);
    if (owner == geteuid())
        return;
    const struct passwd *user = getpwuid(owner);
    arguments_refuse("pid %d belongs to another user%s%s, and only its own can ask it:  sudo -u "
                     "'#%u' gpuleak why %d",
                     (int)pid, user ? ", " : "", user ? user->pw_name : "", (unsigned)owner,
                     (int)pid);
}

static bool descends_from(const procfs_list *all, pid_t pid, pid_t ancestor) {
    // The list is not of one instant, so its parents may go round in a circle.
    for (size_t steps = 0; pid > 0 && pid != ancestor && steps < all->count; steps++) {
        pid_t parent = 0;
        ARRAY_EACH (entry, *all)
            if (entry->who.pid == pid)
                parent = entry->status.parent;
        pid = parent;
    }
    return pid == ancestor;
}

DEFINE_ORDER(eldest_first, inquiry,
             COMPARE(a->box->owner.start_ticks, b->box->owner.start_ticks)
                 ?: COMPARE(a->box->owner.pid, b->box->owner.pid))

// The process, its descendants, and any of its sweep that have since been adopted.
static inquiry_list find_mailboxes(const procfs_list *all, pid_t pid) {
    inquiry_list found = {0};
    identity who = identity_of(pid);
    ARRAY_EACH (entry, *all) {
        mailbox *box =
            entry->who.start_ticks >= who.start_ticks ? asking_open(entry->who.pid) : NULL;
        if (box && (identity_equal(box->first, who) || descends_from(all, entry->who.pid, pid)))
            ARRAY_APPEND(found)->box = box;
        else if (box)
            asking_close(box);
    }
    ARRAY_SORT(found, eldest_first);
    return found;
}

static const char *explain_silence(const inquiry *one) {
    process_status status = {0};
    process_read_status(one->box->owner.pid, &status);
    if (one->outcome == REPLY_ANSWERED)
        return NULL;
    if (one->outcome == REPLY_ENDED)
        return "It ended before it could answer.";
    if (status.state == 'T' || status.state == 't')
        return "It is stopped, and cannot answer.";
    if (one->outcome == REPLY_UNFINISHED)
        return "Python did not come to a point where it could be searched in time, so the holders "
               "are those of an earlier search.";
    if (one->box->has_listener)
        return "It did not answer in time.";
    return "It has no thread to spare, and so hears a question only as it allocates. Ask again "
           "while it is at work.";
}

static void read_journal(const mailbox *box, sweep *all, arena *kept) {
    SCOPED char *path = memory_format("%.*s", (int)sizeof box->journal, box->journal);
    journal_reading reading = judging_read(path, all, kept);
    if (reading.condition == JOURNAL_UNREADABLE)
        arguments_refuse("pid %d answers through its journal, and %s cannot be read: %s",
                         (int)box->owner.pid, path, strerror((int)reading.detail));
    // It may be part-way through its last line.
    SCOPED char *problem =
        reading.condition == JOURNAL_TORN ? NULL : journal_explain(reading, path);
    if (problem)
        judge_add_blind_spot(all, problem, true);
}

// A helper has no mailbox, so these are found by their names: SWEEP.PID-TIME-host.jsonl.
static void read_host_journals(const mailbox *box, const procfs_list *living, pid_t asked,
                               sweep *all, arena *kept) {
    SCOPED char *folder = memory_format("%.*s", (int)sizeof box->journal, box->journal);
    char *name = strrchr(folder, '/');
    if (!name)
        return;
    *name++ = '\0';
    name[strcspn(name, ".")] = '\0';
    journal_set journals;
    journal_set_find(&journals, folder, name);
    ARRAY_EACH (path, journals.paths) {
        const char *dot = strchr(strrchr(*path, '/'), '.');
        if (strstr(dot, HOST_SUFFIX) &&
            descends_from(living, (pid_t)strtol(dot + 1, NULL, 10), asked))
            judging_read(*path, all, kept);
    }
    journal_set_free(&journals);
}

static void print_answers(inquiry_list asked, int64_t asked_us, const procfs_list *living,
                          pid_t pid) {
    arena kept = {0};
    judge_settings settings = judging_here();
    settings.asked_us = asked_us;
    sweep *all = judge_new(settings, &kept);
    ARRAY_EACH (one, asked)
        read_journal(one->box, all, &kept);
    if (asked.count)
        read_host_journals(asked.items->box, living, pid, all, &kept);
    sweep_report *report = judge_report(all);
    advice_choose(report, &kept);
    gate *rules = gate_new(NULL, NULL);
    gate_apply(rules, report);

    // The judge's order is that of their first allocations, for which workers race.
    present_list judged = judge_present(all);
    present_list processes = {0};
    ARRAY_EACH (one, asked)
        ARRAY_EACH (shown, judged) {
            if (shown->pid != one->box->owner.pid)
                continue;
            shown->silence = explain_silence(one);
            ARRAY_EACH (each, shown->holders)
                advice_without_verdict(&each->holder);
            *ARENA_APPEND(&kept, processes) = *shown;
        }
    terminal_render_present(processes, report, clock_microseconds(), stdout);
    gate_free(rules);
    arena_free(&kept);
    symbols_close();
}

int why_main(char **words) {
    pid_t pid = read_pid(words);
    check_is_ours(pid);
    SCOPED procfs_list living = procfs_list_all();
    inquiry_list asked = find_mailboxes(&living, pid);
    if (asked.count == 0)
        unwatched_ask(pid);
    int64_t asked_us = clock_microseconds();
    asking_ask(asked);
    print_answers(asked, asked_us, &living, pid);
    ARRAY_EACH (one, asked)
        asking_close(one->box);
    free(asked.items);
    return EXIT_SUCCESS;
}
