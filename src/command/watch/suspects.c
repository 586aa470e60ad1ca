#include "watch/suspects.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/size.h"
#include "base/warn.h"
#include "options/sweep.h"
#include "watch/nvml.h"
#include "watch/pidfd.h"
#include "watch/secrets.h"

// SIGTERM comes first. A process that is stuck in the driver outlasts SIGKILL too.
static const double SECONDS_TO_SIGKILL = 2;
static const double SECONDS_TO_DIE = 10;

static member *origin_of(const suspect *candidate, const roster_follower *follower) {
    return &follower->members.all.items[candidate->origin];
}

static void find_forks(const member *origin, const roster_follower *follower, sharer_list *found) {
    SCOPED procfs_list everyone = procfs_list_all();
    ARRAY_EACH (other, everyone) {
        if (other->who.start_ticks < origin->who.start_ticks || other->who.pid == origin->who.pid)
            continue;
        // A fork that went on to use the GPU answers for itself.
        const member *known = roster_find(&follower->members, other->who);
        if (known && known->used_gpu && !origin->used_gpu)
            continue;
        mark inherited = procfs_find_mark(other->who.pid, &origin->who);
        // Checked afterwards, so that the mark was not read from a successor to its pid.
        if (inherited.parent.pid && identity_is_alive(other->who))
            *ARRAY_APPEND(*found) = (sharer){other->who, inherited};
    }
}

static void find_sharers(suspect *candidate, const roster_follower *follower) {
    const member *origin = origin_of(candidate, follower);
    sharer_list *found = &candidate->sharers;
    found->count = 0;
    // The first process may be the one that waits for us.
    if (!identity_equal(origin->who, follower->list.first) && identity_is_alive(origin->who))
        ARRAY_APPEND(*found)->who = origin->who;
    // Twice, as a double fork can slip through one reading of /proc.
    for (int pass = 0; origin->forks && pass < 2 && (pass == 0 || found->count == 0); pass++)
        find_forks(origin, follower, found);
}

static bool all_are_alive(const sharer_list *sharers) {
    ARRAY_EACH (one, *sharers)
        if (!identity_is_alive(one->who))
            return false;
    return sharers->count > 0;
}

static text_list list_names(const sharer_list *sharers, arena *kept) {
    text_list names = {0};
    LIST_RESERVE(kept, names, sharers->count);
    ARRAY_EACH (one, *sharers)
        LIST_ADD(names) = arena_text(kept, identity_format(one->who).text);
    return names;
}

static bool may_kill(const member *origin, const roster_follower *follower) {
    return options_switch(follower->list.given, OPTION_KILL_ORPHANS) &&
           origin->used_gpu == follower->members.used_gpu;
}

static void announce(const suspect *candidate, const roster_follower *follower, weight held,
                     const char *command) {
    const member *origin = origin_of(candidate, follower);
    const run_record *label =
        origin->run == NO_INDEX ? NULL : follower->members.all.items[origin->run].label;
    char pids[256] = "";
    for (size_t i = 0; i < candidate->sharers.count && strlen(pids) + 16 < sizeof pids; i++)
        sprintf(pids + strlen(pids), " %d", (int)candidate->sharers.items[i].who.pid);
    warn_user("orphan: pid%s (%.200s) outlived %s%s and keeps %s%s of %s. %s%s", pids, command,
              label ? "run " : "its run", label ? label->id : "", held.measured ? "" : "about ",
              size_format(held.bytes).text, origin->used_gpu ? "GPU memory" : "CPU tensors",
              may_kill(origin, follower) ? "Ending it." : "End it with: kill -KILL",
              may_kill(origin, follower) ? "" : pids);
}

// Returns whether there is anything to accuse it of.
static bool accuse(const suspect *candidate, roster_follower *follower) {
    const member *origin = origin_of(candidate, follower);
    const sharer *first = candidate->sharers.items;
    SCOPED char *command = secrets_safe_command(first->who.pid);
    weight held = weigh(origin, &candidate->sharers, options_tolerance(follower->list.given));
    if (held.holds) {
        announce(candidate, follower, held, command);
        roster_follower_write(
            follower, origin->who,
            RECORD(orphan, .processes = list_names(&candidate->sharers, &follower->kept),
                   .command = command, .itself = !first->inherited.parent.pid,
                   .forked_in = first->inherited.run, .gpu = origin->used_gpu, .bytes = held.bytes,
                   .measured = held.measured, .device = held.device));
    }
    return held.holds;
}

static void record_end(const suspect *candidate, roster_follower *follower) {
    const member *origin = origin_of(candidate, follower);
    record entry = {.type = record_type_orphan, .orphan = *origin->orphan};
    entry.orphan.ended = true;
    entry.orphan.killed = candidate->killed_at > 0;
    roster_follower_write(follower, origin->who, &entry);
}

static void end_sharers(suspect *candidate, double now) {
    bool first_time = candidate->killed_at == 0;
    if (first_time)
        candidate->killed_at = now;
    else if (now - candidate->killed_at < SECONDS_TO_SIGKILL)
        return;
    ARRAY_EACH (one, candidate->sharers)
        if (!pidfd_signal(one->who, first_time ? SIGTERM : SIGKILL) && first_time && errno != ESRCH)
            warn_user("cannot end pid %d: %s", (int)one->who.pid, strerror(errno));
}

bool suspect_follow(suspect *candidate, roster_follower *follower, bool may_accuse, bool *news) {
    double now = clock_seconds(CLOCK_MONOTONIC);
    const member *origin = origin_of(candidate, follower);
    if (!may_accuse)
        candidate->since = now;
    bool is_due = may_accuse && !origin->orphan &&
                  now - candidate->since >= options_grace_seconds(follower->list.given);
    // One that has ended may have left a fork behind, and one that has run exec holds no more.
    if (is_due || !all_are_alive(&candidate->sharers))
        find_sharers(candidate, follower);
    bool remains = candidate->sharers.count > 0 && (!is_due || accuse(candidate, follower));

    origin = origin_of(candidate, follower);
    *news |= origin->orphan && (is_due || !remains);
    if (remains && origin->orphan && may_kill(origin, follower))
        end_sharers(candidate, now);
    if (!remains && origin->orphan && !origin->orphan->ended)
        record_end(candidate, follower);
    if (!remains)
        free(candidate->sharers.items);
    return remains;
}

bool suspect_is_pending(const suspect *candidate, const roster_follower *follower) {
    return !origin_of(candidate, follower)->orphan ||
           (candidate->killed_at > 0 &&
            clock_seconds(CLOCK_MONOTONIC) - candidate->killed_at < SECONDS_TO_DIE);
}

static bool is_stray(const procfs_entry *other, const roster_follower *follower) {
    const member *known = roster_find(&follower->members, other->who);
    if (other->who.start_ticks < follower->list.first.start_ticks || (known && known->used_gpu) ||
        identity_equal(other->who, follower->list.first))
        return false;
    SCOPED char *first = procfs_variable(other->who.pid, SWEEP_FIRST_VARIABLE);
    bool ours = first && *first && identity_equal(identity_parse(first + 1), follower->list.first);
    return ours && procfs_device_use(other->who.pid, false) == DEVICE_OPEN;
}

void suspects_find_strays(roster_follower *follower) {
    SCOPED procfs_list everyone = procfs_list_all();
    nvml_view view = {0};
    bool looked = false;
    ARRAY_EACH (other, everyone) {
        if (!is_stray(other, follower))
            continue;
        // Monitors, such as wandb's, have the device open and no memory on it.
        view = looked ? view : nvml_look();
        looked = true;
        int device = 0;
        if (nvml_bytes_of(&view, other->who.pid, &device) == 0)
            continue;
        SCOPED char *run = procfs_variable(other->who.pid, SWEEP_RUN_VARIABLE);
        roster_follower_write(follower, other->who, RECORD(holds, .run = run, .gpu = true));
    }
    nvml_free(&view);
}
