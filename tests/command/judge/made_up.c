#include "made_up.h"

#include <assert.h>

#include "base/numbers.h"

enum { WORK_PER_STEP = 20, STEP_US = 10000, TEMPORARY = 256 * KIB };

// A part's site has its place plus one. These two are for each loop's temporaries.
enum { FIRST_LOOP = MOST_PARTS + 1, SECOND_LOOP };

typedef struct {
    const job *made;
    sweep *all;
    arena *kept;
    int64_t run;
    int64_t counts[MOST_PARTS][MOST_RUNS + 1];
    int64_t bytes[MOST_PARTS][MOST_RUNS + 1];
    int64_t searched[MOST_PARTS];
    int64_t live;
    int64_t fullest;
    int next_checkpoint;
    int64_t ceiling;
} player;

// NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is declared here.
#define EACH_PART(index, made) for (int index = 0; (made)->parts[index].name; (index)++)

// As the journal's reader does, it turns texts that are missing into empty ones.
static void put(player *play, record *entry) {
    for (const record_field *field = record_fields(entry->type); field->name; field++) {
        const char **text = (const char **)((char *)&entry->about + field->offset);
        if (field->kind == field_kind_text && !*text)
            *text = "";
    }
    bool taken = judge_take_record(play->all, entry);
    assert(taken);
}

static int64_t sum(const int64_t by_run[MOST_RUNS + 1]) {
    int64_t total = 0;
    for (int run = 0; run <= MOST_RUNS; run++)
        total += by_run[run];
    return total;
}

static void add_site(player *play, int64_t id, const char *name, bool in_library) {
    const char *folder = in_library ? "/venv/lib/site-packages" : "/project";
    put(play, RECORD(frame, .id = id, .file = arena_format(play->kept, "%s/job.py", folder),
                     .function = name, .line = id));
    put(play, RECORD(site, .id = id, .memory = "device", .role = "tensor", .frames = {&id, 1},
                     .origin = id > MOST_PARTS ? "forward" : ""));
    if (id > MOST_PARTS || play->made->parts[id - 1].every)
        put(play, RECORD(progress, .repeating = {&id, 1}));
}

static void change(player *play, int index, int64_t run, int64_t count, int64_t bytes) {
    play->counts[index][run] += count;
    play->bytes[index][run] += bytes;
    play->live += bytes;
    put(play, RECORD(changes, .values = {(int64_t[]){run, index + 1, count, bytes}, 4}));
}

static void drop_beyond(player *play, int index, int64_t most) {
    for (int run = 0; run <= MOST_RUNS; run++)
        while (play->counts[index][run] && sum(play->counts[index]) > most)
            change(play, index, run, -1, -play->bytes[index][run] / play->counts[index][run]);
}

static void advance(player *play, int index, int step) {
    const part *own = &play->made->parts[index];
    double share = (double)step / play->made->steps;
    if (own->emptied && step % own->emptied == 0)
        drop_beyond(play, index, own->left);
    if (own->every ? step % own->every || share < own->from || (own->until && share >= own->until)
                   : step > 0)
        return;
    int64_t size = own->piece + (own->replaced ? sum(play->bytes[index]) : 0);
    if (own->replaced || own->most)
        drop_beyond(play, index, own->replaced ? 0 : own->most - 1);
    change(play, index, play->run, 1, size);
}

static void search(player *play, bool in_mid_run) {
    put(play, RECORD(search, .in_mid_run = in_mid_run));
    EACH_PART (index, play->made) {
        const part *own = &play->made->parts[index];
        int64_t shares[3 * (MOST_RUNS + 1)];
        record entry = {record_type_holder, .holder = own->evidence};
        holder_record *keeper = &entry.holder;
        keeper->shares.items = shares;
        for (int run = 0; run <= MOST_RUNS; run++) {
            LIST_ADD(keeper->shares) = run;
            LIST_ADD(keeper->shares) = index + 1;
            LIST_ADD(keeper->shares) = play->bytes[index][run];
            keeper->shares.count -= play->bytes[index][run] ? 0 : 3;
        }
        keeper->key =
            arena_format(play->kept, "%s.%s", own->in_library ? "library" : "__main__", own->name);
        LIST_RESERVE(play->kept, keeper->held_by, 1);
        LIST_ADD(keeper->held_by) = (path_step){keeper->key, STEP_GLOBAL};
        keeper->reads = keeper->reads ? keeper->reads : "never";
        keeper->collection = own->every && !own->replaced;
        keeper->items = keeper->blocks = sum(play->counts[index]);
        keeper->bytes = play->searched[index] = sum(play->bytes[index]);
        keeper->wasted = own->evidence.wasted * keeper->items;
        if (keeper->bytes && !own->unsearched)
            put(play, &entry);
    }
}

// On the library's schedule: ever more seldom with the work, and whenever memory has climbed.
static void checkpoint(player *play, int step, bool is_forced) {
    const job *made = play->made;
    if (!is_forced && step < play->next_checkpoint && play->live < play->ceiling)
        return;
    play->next_checkpoint = step + step / 64;
    play->ceiling = play->live + MIB;
    play->fullest = larger(play->fullest, play->live);
    int64_t busy = step <= made->steps ? FIRST_LOOP : SECOND_LOOP;
    int64_t updates = made->trains ? smaller(step, made->steps) : 0;
    put(play, RECORD(checkpoint, .memory = "device", .time_us = (int64_t)step * STEP_US,
                     .work = (int64_t)step * WORK_PER_STEP, .steps = updates, .updates = updates,
                     .passes = step, .floor = play->live, .peak = play->live + TEMPORARY,
                     .repeats = true, .busy = {&busy, 1}));
    if (made->work_grows && step <= made->steps)
        put(play, RECORD(progress, .enlarged = {(int64_t[]){FIRST_LOOP, step * KIB}, 2}));
    bool is_due = false;
    EACH_PART (index, made)
        is_due |= sum(play->bytes[index]) >= larger(8 * play->searched[index], MIB);
    if (is_due)
        search(play, true);
}

static void begin_run(player *play, int step) {
    if (play->run) {
        put(play, RECORD(end, .run = play->run, .status = "finished"));
        search(play, false);
    }
    put(play, RECORD(begin, .run = ++play->run, .time_us = (int64_t)step * STEP_US));
    put(play, RECORD(carry, .run = play->run));
}

static void play_job(player *play) {
    const job *made = play->made;
    put(play, RECORD(process, .format = 1, .pid = 100, .python = true, .tolerance = MIB));
    put(play, RECORD(seen, .memory = "device"));
    put(play, RECORD(device, .total = INT64_C(16) << 30, .free = INT64_C(16) << 30));
    add_site(play, FIRST_LOOP, "first", false);
    add_site(play, SECOND_LOOP, "second", false);
    EACH_PART (index, made)
        add_site(play, index + 1, made->parts[index].name, made->parts[index].in_library);
    for (int step = 0; step < made->steps; step++) {
        if (step == 0 || (int64_t)step * made->runs >= play->run * made->steps)
            begin_run(play, step);
        EACH_PART (index, made)
            advance(play, index, step);
        checkpoint(play, step + 1, step + 1 == made->steps);
    }
    if (made->fills_gpu)
        put(play, RECORD(out_of_memory, .time_us = (int64_t)made->steps * STEP_US, .run = play->run,
                         .requested = TEMPORARY, .site = FIRST_LOOP));
    for (int step = 1; step <= made->steps_after; step++)
        checkpoint(play, made->steps + step, step < 8);
    put(play, RECORD(end, .run = play->run, .status = "finished"));
    search(play, false);
    put(play, RECORD(exit, .time_us = (int64_t)(made->steps + made->steps_after) * STEP_US));
}

static bool is_running(identity who) {
    (void)who;
    return false;
}

judgement judge_job(const job *made) {
    static arena kept;
    arena_free(&kept);
    judge_settings settings = {.name = "made up", .tolerance = -1, .is_running = is_running};
    player play = {made, judge_new(settings, &kept), &kept, .run = 0};
    play_job(&play);
    const sweep_report *report = judge_report(play.all);
    judgement result = {.reason = "", .fullest = play.fullest};
    result.is_unjudged = report->unjudged_because.count > 0;
    ARRAY_EACH (finding, report->findings) {
        if (finding->bounded_by && !*result.reason)
            result.reason = finding->bounded_by;
        if (finding->verdict < VERDICT_CYCLE)
            continue;
        result.accused += finding->bytes;
        result.fingerprints[result.leaks++] = finding->fingerprint;
    }
    ARRAY_EACH (account, report->accounts)
        result.account = account->within_run ? *account : result.account;
    return result;
}

part *job_add(job *made, part added) {
    part *next = made->parts;
    while (next->name)
        next++;
    *next = added;
    return next;
}
