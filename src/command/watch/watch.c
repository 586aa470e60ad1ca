#include "watch/watch.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/size.h"
#include "base/warn.h"
#include "journal/decode.h"
#include "watch/suspects.h"
#include "watch/wandb_params.h"

// Most survivors are on their way out, and that much of a wait needs no explaining.
static const double QUIET_SECONDS = 1;
static const double CONCLUDING_PAUSE = 0.02;

typedef ARRAY(size_t) member_list;

struct watch {
    roster_follower follower;
    size_t met; // How many members have been put on the next two lists.
    member_list living;
    member_list cleared; // Not under suspicion so far.
    ARRAY(suspect) suspects;
    bool sweep_is_over;
};

watch *watch_new(const options *given, identity first) {
    watch *self = memory_new(1, sizeof *self);
    roster_locate(&self->follower.list, given, first);
    roster_follower_read(&self->follower);
    return self;
}

void watch_free(watch *self) {
    ARRAY_EACH (candidate, self->suspects)
        free(candidate->sharers.items);
    free(self->suspects.items);
    free(self->living.items);
    free(self->cleared.items);
    roster_follower_free(&self->follower);
    free(self);
}

void watch_begin_roster(watch *self) {
    bool created = false;
    roster_append(&self->follower.list, "", &created);
    roster_follower_read(&self->follower);
}

static member *member_at(const watch *self, size_t index) {
    return &self->follower.members.all.items[index];
}

static void read_params(watch *self, size_t index) {
    const member *leader = member_at(self, index);
    if (!leader->label || leader->has_params)
        return;
    cJSON *params = wandb_params_read(leader->label->params_file);
    roster_follower_write(
        &self->follower, leader->who,
        RECORD(params, .params = record_decode_pairs(params, &self->follower.kept)));
    cJSON_Delete(params);
}

static void meet_newcomers(watch *self) {
    for (; self->met < self->follower.members.all.count; self->met++) {
        *ARRAY_APPEND(self->living) = self->met;
        *ARRAY_APPEND(self->cleared) = self->met;
    }
}

static void announce_run(const watch *self, const member *leader) {
    const roster_contents *members = &self->follower.members;
    int64_t peak = 0;
    for (const member *one = leader; one < members->all.items + members->all.count; one++) {
        int64_t bytes = members->used_gpu ? one->gpu_peak : one->cpu_peak;
        peak = bytes > peak && roster_run_of(members, one) == leader ? bytes : peak;
    }
    char memory[64] = "";
    if (peak > 0)
        snprintf(memory, sizeof memory, ": %s peak %s", members->used_gpu ? "GPU" : "CPU",
                 size_format(peak).text);
    warn_user("run %s%s(pid %d) %s%s", leader->label ? leader->label->id : "",
              leader->label ? " " : "", (int)leader->who.pid, status_name(roster_outcome(leader)),
              memory);
}

// Returns whether a run has ended.
static bool notice_ends(watch *self) {
    bool news = false;
    size_t kept = 0;
    ARRAY_EACH (index, self->living) {
        read_params(self, *index);
        const member *one = member_at(self, *index);
        bool waits_for_us =
            self->sweep_is_over && identity_equal(one->who, self->follower.list.first);
        if (!one->gone && !waits_for_us && identity_is_alive(one->who)) {
            self->living.items[kept++] = *index;
        } else if (!one->gone) {
            // It may have written its last words since the last reading.
            roster_follower_read(&self->follower);
            one = member_at(self, *index);
            if (roster_run_of(&self->follower.members, one) == one) {
                announce_run(self, one);
                news = true;
            }
            roster_follower_write(&self->follower, one->who, RECORD(gone, 0));
        }
    }
    self->living.count = kept;
    return news;
}

// The process whose end has ended this one's run, or NULL if only the sweep's end can.
static const member *ended_by(const watch *self, const member *one) {
    if (one->run != NO_INDEX)
        return member_at(self, one->run)->gone ? member_at(self, one->run) : NULL;
    if (one->gone)
        return one;
    // A script that prepared data on the CPU may leave its GPU jobs to run on.
    const member *parent = one->parent == NO_INDEX ? NULL : member_at(self, one->parent);
    return parent && parent->gone && parent->used_gpu >= one->used_gpu ? parent : NULL;
}

static void raise_suspicions(watch *self) {
    size_t kept = 0;
    ARRAY_EACH (index, self->cleared) {
        const member *one = member_at(self, *index);
        if (one->gone && !one->forks)
            continue;
        if (one->holds && (self->sweep_is_over || ended_by(self, one)))
            *ARRAY_APPEND(self->suspects) =
                (suspect){.origin = *index, .since = clock_seconds(CLOCK_MONOTONIC)};
        else
            self->cleared.items[kept++] = *index;
    }
    self->cleared.count = kept;
}

// A live first process keeps alive whatever is written to end when it does.
static bool may_await_first(const watch *self, const suspect *candidate) {
    const member *cause = ended_by(self, member_at(self, candidate->origin));
    return !cause || identity_equal(cause->who, self->follower.list.first);
}

static bool follow_suspects(watch *self, bool first_is_waiting) {
    bool news = false;
    size_t kept = 0;
    ARRAY_EACH (candidate, self->suspects) {
        bool may_accuse = !first_is_waiting || !may_await_first(self, candidate);
        if (suspect_follow(candidate, &self->follower, may_accuse, &news))
            self->suspects.items[kept++] = *candidate;
    }
    self->suspects.count = kept;
    return news;
}

static bool step(watch *self, bool first_is_waiting, bool find_strays) {
    roster_follower_lock(&self->follower);
    roster_follower_read(&self->follower);
    meet_newcomers(self);
    bool news = notice_ends(self);
    if ((news || find_strays) && self->follower.members.all.count > 0)
        suspects_find_strays(&self->follower);
    meet_newcomers(self);
    raise_suspicions(self);
    news |= follow_suspects(self, first_is_waiting);
    roster_follower_unlock(&self->follower);
    return news;
}

bool watch_step(watch *self) {
    const member *first = roster_find(&self->follower.members, self->follower.list.first);
    return step(self, first && first->gone && identity_is_alive(first->who), false);
}

bool watch_has_company(const watch *self) {
    return self->living.count > 0;
}

bool watch_has_roster(const watch *self) {
    return self->follower.file;
}

bool watch_is_closed(const watch *self) {
    return roster_follower_is_closed(&self->follower);
}

void watch_note_deletion(watch *self) {
    roster_follower_note_deletion(&self->follower);
}

void watch_note_blind_spot(watch *self, const char *text) {
    roster_follower_write(&self->follower, (identity){0}, RECORD(blind_spot, .text = text));
}

const char *watch_loss(const watch *self) {
    return self->follower.loss;
}

typedef struct {
    size_t awaited;
    size_t undecided; // Not yet orphans, and holding the kind of memory that gates.
} headcount;

static headcount count_pending(const watch *self, bool skip_first_waiters) {
    headcount count = {0};
    ARRAY_EACH (candidate, self->suspects) {
        const member *origin = member_at(self, candidate->origin);
        if (suspect_is_pending(candidate, &self->follower) &&
            !(skip_first_waiters && may_await_first(self, candidate)))
            count.awaited += candidate->sharers.count;
        if (!origin->orphan && origin->used_gpu == self->follower.members.used_gpu)
            count.undecided += candidate->sharers.count;
    }
    return count;
}

// Returns false if it was interrupted.
static bool await_survivors(watch *self, bool first_is_waiting, watch_pause *pause) {
    double started = clock_seconds(CLOCK_MONOTONIC);
    double grace = options_grace_seconds(self->follower.list.given);
    // Waiting may be in vain, so only a gate is worth it: the watcher can judge them later.
    double patience_with_first =
        options_ask_for_gate(self->follower.list.given) ? grace : QUIET_SECONDS;
    bool told = false;
    for (step(self, first_is_waiting, true);; step(self, first_is_waiting, false)) {
        double waited = clock_seconds(CLOCK_MONOTONIC) - started;
        headcount count = count_pending(self, first_is_waiting && waited > patience_with_first);
        if (count.awaited == 0)
            return true;
        if (!told && waited > QUIET_SECONDS && count.undecided > 0) {
            warn_user("waiting up to %g s for %zu process%s with memory to end", grace,
                      count.awaited, count.awaited == 1 ? "" : "es");
            told = true;
        }
        if (!pause(told ? 5 * CONCLUDING_PAUSE : CONCLUDING_PAUSE))
            return false;
    }
}

void watch_conclude(watch *self, bool first_is_waiting, watch_pause *pause) {
    self->sweep_is_over = true;
    bool interrupted = !await_survivors(self, first_is_waiting, pause);
    if (self->follower.members.all.count == 0 && !self->follower.loss) {
        unlink(self->follower.list.path);
        return;
    }
    record *last = RECORD(reported, .time_us = clock_microseconds());
    if (count_pending(self, false).undecided > 0)
        last->reported.undecided =
            interrupted ? "The wait for processes that still hold memory was cut short, so "
                          "they may be orphans. Look for them with `gpuleak ps`."
                        : "Processes that hold memory were still alive as the program "
                          "ended. A bare LD_PRELOAD can tell only afterwards whether "
                          "they are orphans: to gate on them, use the gpuleak command.";
    roster_follower_write(&self->follower, (identity){0}, last);
}
