#include "runs/host_memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "driver/figures.h"
#include "host/room.h"
#include "host/usage.h"
#include "journal/writer.h"
#include "ledger/ledger.h"
#include "runs/pending.h"
#include "runs/progress.h"
#include "runs/state.h"
#include "stack/backward.h"
#include "support/per_process.h"
#include "support/settings.h"
#include "trend/trend.h"

// Tasks are sampled as allocations are. So many samples reach back over nearly all the work.
enum { TASKS_DIVISOR = 64, KEPT_SAMPLES = 512 };

// So many samples meet the tensors of a step near their highest.
enum { RECENT_SAMPLES = 16 };

// The growth between two splits starts at half the tolerance, and doubles while the program stays
// in the same code. New code starts it afresh, but after the free splits only down to this share of
// all the growth.
enum { FREE_SPLITS = 8, GROWTH_DIVISOR = 16 };

// A loop may meet new code or load a kernel in each step, and leak as well. So this share of such
// growth still brings on the first search, and all of it the later ones.
enum { BESIDE_CODE_DIVISOR = 8 };

// Growth is worth an early warning once it is this share of the room that is left.
enum { URGENT_DIVISOR = 8 };

// The pages of a search for tensors go back, or to the program, once its results are dropped. So
// however many there are, together they keep at most so many times what the largest gained.
enum { KEPT_SEARCHES = 2 };

typedef struct {
    host_record told;
    int64_t busy[BUSY_SITES];
    int64_t tensors;
    int64_t doubtful; // The level, less what CUDA's code explains. Splits go by this.
} sample;

// What has come with new code, since CUDA loaded its first kernel.
typedef struct {
    int64_t sites; // These two are as of the latest sample.
    int64_t modules;
    int64_t bytes;
    int64_t explained_bytes;
} code_growth;

typedef struct {
    sample samples[KEPT_SAMPLES];
    size_t count;
    size_t written;
    bool has_risen;
    int64_t own; // The level, less what was copied.
    int64_t resident;
    int64_t most_tensors;
    // What the searches themselves have added, and copied. It is left out of the level.
    int64_t by_searches;
    int64_t copied_by_searches;
    int64_t resident_at_search; // Zero unless one for tensors is under way.
    int64_t copied_at_search;
    int64_t by_tensor_searches; // Part of `by_searches`.
    int64_t by_largest_search;
    code_growth code;

    unsigned splits;
    int64_t first_split_level;
    sample at_split; // The latest.
    int64_t lowest_since;
    int64_t gap;
    int64_t warned_growth;
} history;

static PER_PROCESS history *past; // These two are under the boundary lock.
static PER_PROCESS bool has_split_for_search;
static PER_PROCESS _Atomic int64_t tasks;
static PER_PROCESS _Atomic int64_t task_due;

static int64_t least_gap(void) {
    return larger(HOST_TOLERANCE, settings.tolerance) / 2;
}

// A helper's tensors get no verdict of their own, so they count here.
static int64_t judged_tensors(void) {
    return journal_started() ? ledger_live(MEMORY_CPU, 0) + ledger_live(MEMORY_PINNED, 0) : 0;
}

// Freed tensors may be resident still, or not. So the rest is only known to lie in a range, and
// moves no further than it must.
static void follow_own(int64_t tensors) {
    int64_t recent = tensors;
    for (size_t i = past->count; i-- > 0 && i + RECENT_SAMPLES >= past->count;)
        recent = larger(recent, past->samples[i].tensors);
    past->most_tensors = larger(past->most_tensors, tensors);
    past->own = larger(past->resident - recent, smaller(past->own, past->resident - tensors));
}

static int64_t copied(bool must_be_fresh) {
    return usage_copied(past->resident, must_be_fresh) - past->copied_by_searches;
}

// The first step on a GPU takes some 600 MiB for its libraries, and no search would find anything
// there. Returns whether this growth is excused for the kernels that it came with.
static bool follow_code(int64_t growth) {
    code_growth *code = &past->code;
    int64_t sites = sites_count();
    int64_t modules = figures_modules_loaded();
    bool has_room = modules && code->bytes < MOST_CODE_BYTES;
    bool has_loaded = has_room && modules != code->modules;
    // In a suite of tests, every run has new sites.
    const run *second = state_begun_run(2);
    bool is_first_run = !second || second->phase == RUN_AHEAD;
    bool is_new_code = has_room && sites != code->sites && (has_loaded || is_first_run);
    if (has_loaded || is_new_code) {
        int64_t in_doubt = past->splits ? growth : growth / BESIDE_CODE_DIVISOR;
        code->bytes = larger(0, code->bytes + growth);
        code->explained_bytes += has_loaded && is_new_code ? growth : growth - in_doubt;
    }
    code->sites = sites;
    code->modules = modules;
    return has_loaded;
}

static sample *add_sample(const int64_t *busy, size_t count, bool must_be_fresh) {
    past = past ? past : calloc(1, sizeof *past);
    if (!past || !(past->resident = usage_resident()))
        return NULL;
    if (past->count == KEPT_SAMPLES) {
        past->count--;
        past->written -= past->written > 0;
        sample *oldest = past->samples;
        oldest[1].told.bytes = smaller(oldest[0].told.bytes, oldest[1].told.bytes);
        oldest[1].doubtful = smaller(oldest[0].doubtful, oldest[1].doubtful);
        memmove(past->samples, past->samples + 1, past->count * sizeof *past->samples);
    }
    sample *next = &past->samples[past->count];
    *next = (sample){.tensors = judged_tensors()};
    follow_own(next->tensors);
    // One that comes between checkpoints is of the same loop as the last.
    if (past->count && !count)
        memcpy(next->busy, next[-1].busy, sizeof next->busy);
    for (size_t i = 0; i < count; i++)
        next->busy[i] = busy[i];
    int64_t now_copied = copied(must_be_fresh);
    int64_t level = past->own + now_copied - past->by_searches;
    bool with_kernels = follow_code(past->count ? level - next[-1].told.bytes : 0);
    next->doubtful = level - larger(0, past->code.explained_bytes);
    next->told = (host_record){
        .time_us = clock_microseconds(),
        .bytes = level,
        .resident = past->resident,
        .copied = now_copied,
        .work = ledger_work() + tasks,
        .steps = backward_count(),
        .passes = progress.passes,
        .updates = backward_updates(),
        .sites = past->code.sites,
        .with_kernels = with_kernels,
        .room = -1,
    };
    past->lowest_since = smaller(past->lowest_since, next->doubtful);
    past->count++;
    return next;
}

// What the process began with is no growth.
static bool rises_since(size_t first) {
    static trend_point added[KEPT_SAMPLES];
    const sample *kept = past->samples + first;
    size_t count = past->count - first;
    int64_t earlier_work = first ? kept[-1].told.work : 0;
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < count; i++)
        least = smaller(least, kept[i].doubtful);
    if (kept[count - 1].doubtful - least < least_gap()) // As it nearly always is, and quicker.
        return false;
    for (size_t i = 0; i < count; i++)
        added[i] = (trend_point){kept[i].told.work - earlier_work, kept[i].doubtful - least};
    return trend_of(added, count, least_gap()).kind == TREND_RISING;
}

// In all the work, a short evaluation after a long training is a single point.
static bool is_rising(void) {
    size_t same_code = past->count - 1;
    while (same_code &&
           past->samples[same_code - 1].told.sites == past->samples[same_code].told.sites)
        same_code--;
    return rises_since(0) || (same_code && rises_since(same_code));
}

static void put_samples(void) {
    journal_begin_host();
    for (; past->written < past->count; past->written++) {
        sample *next = &past->samples[past->written];
        record entry = {.type = record_type_host, .host = next->told};
        entry.host.busy = (integer_list){next->busy, BUSY_SITES};
        journal_put(&entry);
    }
}

static void note_room(host_record *now) {
    host_room room = room_left("");
    now->room = room.bytes;
    now->limit = room.limit;
}

static bool is_split_due(const sample *now) {
    if (past->splits == 0)
        return true;
    int64_t last = past->at_split.doubtful;
    if (now->told.sites == past->at_split.told.sites)
        return now->doubtful - last >= past->gap;
    // Once most of the growth has gone, what new code piles up in its place may be anyone's.
    bool has_gone =
        last - past->lowest_since >= larger(least_gap(), (last - past->first_split_level) / 2);
    int64_t share = (now->doubtful - past->first_split_level) / GROWTH_DIVISOR;
    return now->doubtful - (has_gone ? past->lowest_since : last) >=
           larger(least_gap(), past->splits < FREE_SPLITS ? 0 : share);
}

static void write_split(bool at_exit) {
    malloc_usage heap = usage_of_malloc();
    put_samples();
    journal_put(RECORD(host_split, .in_use = heap.in_use, .taken = heap.taken,
                       .mapped = usage_mapped(),
                       .tensors = journal_started() ? ledger_live(MEMORY_CPU, 0) : 0,
                       .most_tensors = past->most_tensors, .at_exit = at_exit));
    journal_commit_host();
}

static bool split(void) {
    sample *now = add_sample(NULL, 0, true);
    if (!now)
        return false;
    note_room(&now->told);
    bool is_same_code = past->splits > 0 && now->told.sites == past->at_split.told.sites;
    past->first_split_level = past->splits++ ? past->first_split_level : now->doubtful;
    past->gap = is_same_code ? 2 * past->gap : least_gap();
    past->at_split = *now;
    past->lowest_since = now->doubtful;
    int64_t growth = now->doubtful - past->first_split_level;
    int64_t room = now->told.room;
    if (room >= 0 && growth > room / URGENT_DIVISOR && growth / 2 > past->warned_growth) {
        past->warned_growth = growth;
        pending_add_warning();
    }
    write_split(false);
    return true;
}

void host_memory_sample(const int64_t *busy, size_t count) {
    sample *now = state_is_finished() ? NULL : add_sample(busy, count, false);
    if (!now)
        return;
    bool rises = is_rising();
    past->has_risen |= rises;
    if (rises)
        note_room(&now->told);
    if (past->has_risen) {
        put_samples();
        journal_commit_host();
    }
    if (rises && is_split_due(now) && !pending_add_host_search())
        split();
}

void host_memory_end_run(bool is_soft) {
    tasks++; // A run is work, also if it allocates no tensors.
    // A soft end may be the program's, once its variables have gone.
    if (!is_soft || (past && usage_resident() >= past->resident))
        host_memory_sample(NULL, 0);
}

static void sample_if_free(bool (*is_due)(void)) {
    if (!state_try_lock())
        return;
    int saved_errno = errno;
    bool due = is_due();
    if (due)
        host_memory_sample(NULL, 0);
    state_unlock();
    if (due)
        pending_pass_on();
    errno = saved_errno;
}

static int64_t sampled_work(void) {
    return past && past->count ? past->samples[past->count - 1].told.work : 0;
}

// A worker's checkpoints may have come often enough.
static bool has_done_more(void) {
    return ledger_work() + tasks > sampled_work() + sampled_work() / TASKS_DIVISOR;
}

void host_memory_count_task(void) {
    int64_t count = ++tasks;
    if (count < task_due)
        return;
    task_due = count + 1 + count / TASKS_DIVISOR;
    sample_if_free(has_done_more);
}

// Without work, no clock would tell a leak from data that is being loaded.
static bool has_climbed_at_work(void) {
    static PER_PROCESS int64_t high_water;
    int64_t now = usage_high_water();
    if (!past || now - high_water < larger(least_gap(), past->gap / 2) ||
        ledger_work() + tasks == sampled_work())
        return false;
    high_water = now;
    return true;
}

void host_memory_pass_time(void) {
    sample_if_free(has_climbed_at_work);
}

static void disown(int64_t gained, int64_t copied_before) {
    past->copied_by_searches += copied(true) - copied_before;
    past->by_searches += gained;
}

static void disown_tensor_search(void) {
    int64_t gained = larger(0, usage_resident() - past->resident_at_search);
    past->by_largest_search = larger(past->by_largest_search, gained);
    gained = smaller(gained, KEPT_SEARCHES * past->by_largest_search - past->by_tensor_searches);
    past->by_tensor_searches += gained;
    disown(gained, past->copied_at_search);
}

void host_memory_search_tensors(bool begins) {
    state_lock();
    if (past) {
        if (begins)
            past->copied_at_search = copied(true);
        else if (past->resident_at_search)
            disown_tensor_search();
        past->resident_at_search = begins ? usage_resident() : 0;
    }
    state_unlock();
}

bool host_memory_begin_search(bool at_exit) {
    state_lock();
    pending_clear_host_search();
    has_split_for_search = !state_is_finished() && (at_exit ? past && past->splits : split());
    if (has_split_for_search && at_exit) // With no sample, since the program's variables have gone.
        write_split(true);
    state_unlock();
    return journal_started();
}

void host_memory_end_search(const char *line) {
    state_lock();
    if (has_split_for_search) {
        const host_record *began = &past->at_split.told;
        disown(larger(0, usage_resident() - began->resident), began->copied);
        journal_begin_host();
        journal_put_line(line);
        journal_commit_host();
    }
    state_unlock();
}
