// Seeded properties of the judge, on made-up jobs.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"
#include "made_up.h"

enum { SEEDS = 400 };

static uint64_t randomness;

static int between(int low, int high) {
    randomness = hash_word(randomness, 1) + UINT64_C(0x632be59bd9b4e019);
    return low + (int)((randomness >> 20) % (uint64_t)(high - low + 1));
}

static bool sometimes(void) {
    return between(0, 2) == 0;
}

static int64_t some_size(void) {
    return (int64_t)between(64, 1024) * KIB;
}

// A model, with any of the things that rise in healthy work.
static job healthy(int seed) {
    randomness = hash_word(HASH_SEED, (uint64_t)seed);
    job made = {.steps = between(150, 1200), .trains = !sometimes(), .work_grows = sometimes()};
    made.runs = sometimes() ? between(4, 12) : 0;
    made.steps_after = sometimes() ? between(100, 3000) : 0;
    job_add(&made, (part){"model", .piece = 100 * some_size()});
    if (sometimes()) {
        part *ring =
            job_add(&made, (part){"ring", .piece = some_size(), 1, .most = between(20, 2000)});
        ring->evidence =
            (holder_record){.bound = "a deque", .bound_bytes = ring->most * ring->piece};
    }
    if (sometimes())
        job_add(&made,
                (part){"scores", .piece = some_size(), 1, .emptied = made.steps / between(3, 9)});
    if (sometimes())
        job_add(&made, (part){"warm", .piece = some_size(), 1, .until = 0.01, .most = 2});
    if (made.work_grows)
        job_add(&made, (part){"output", .piece = some_size() / 16, 1, .replaced = true});
    if (!made.trains && !made.runs && sometimes())
        job_add(&made, (part){"predictions", .piece = some_size(), 1, .evidence.reads = "all"});
    return made;
}

// Steady, sparse, late, or over long before the end. Returns its bytes.
static int64_t add_leak(job *made) {
    part leak = {"leak", .piece = some_size(), .every = sometimes() ? made->steps / 12 : 1};
    leak.piece *= leak.every > 1 ? 8 : 1;
    leak.from = leak.every == 1 && sometimes() ? between(30, 80) / 100.0 : 0;
    leak.evidence.regrown = leak.replaced = sometimes();
    // To be read is no excuse for a graph, nor for a server's cache.
    if (!leak.replaced && made->steps_after == 0 && sometimes()) {
        leak.evidence.wasted = sometimes() ? leak.piece : 0;
        leak.evidence.reads = leak.evidence.wasted ? "all" : "items";
    }
    job_add(made, leak);
    int64_t bytes = 0;
    for (int step = 0; step < made->steps; step += leak.every)
        bytes += (double)step / made->steps >= leak.from ? leak.piece : 0;
    return bytes;
}

// Garbage that is collected now and then, which may or may not be enough to matter.
static void add_garbage(job *made) {
    job_add(made, (part){"cycle", .piece = some_size(), 1, .emptied = between(60, 140),
                         .evidence.garbage = true});
}

static job any_job(int seed) {
    job made = healthy(seed);
    if (seed % 2)
        add_leak(&made);
    if (seed % 5 == 0 && !made.runs)
        add_garbage(&made);
    return made;
}

static void healthy_jobs_pass(void **state) {
    (void)state;
    for (int seed = 0; seed < SEEDS; seed++) {
        job made = healthy(seed);
        judgement result = judge_job(&made);
        if (result.leaks || result.is_unjudged)
            fail_msg("seed %d", seed);
    }
}

static void adding_a_leak_fails_a_job_that_passed(void **state) {
    (void)state;
    for (int seed = 0; seed < SEEDS; seed++) {
        job made = healthy(seed);
        int64_t bytes = add_leak(&made);
        judgement result = judge_job(&made);
        if (result.leaks != 1 || result.accused != bytes)
            fail_msg("seed %d: %d leaks, %lld of %lld bytes", seed, result.leaks,
                     (long long)result.accused, (long long)bytes);
    }
}

static void the_three_parts_add_up_to_the_rise(void **state) {
    (void)state;
    for (int seed = 0; seed < SEEDS; seed++) {
        job made = healthy(seed);
        made.runs = 0;
        int64_t leaked = add_leak(&made);
        judgement result = judge_job(&made);
        report_account sums = result.account;
        if (sums.rise != result.fullest ||
            sums.accused + sums.excused + sums.unexplained != result.fullest || sums.excused <= 0 ||
            sums.accused > leaked || sums.unexplained != 0)
            fail_msg("seed %d", seed);
    }
}

static void neither_a_name_nor_a_library_changes_a_verdict(void **state) {
    (void)state;
    static const char *const names[] = {"past_key_values", "kv_cache", "results", "weights",
                                        "state",           "buffer",   "x",       "history"};
    for (int seed = 0; seed < SEEDS; seed++) {
        job made = any_job(seed);
        judgement before = judge_job(&made);
        for (int i = 0; made.parts[i].name; i++) {
            made.parts[i].name = names[(i + seed) % 8];
            made.parts[i].in_library = sometimes();
        }
        judgement after = judge_job(&made);
        if (after.leaks != before.leaks || after.accused != before.accused)
            fail_msg("seed %d", seed);
    }
}

static void a_few_percent_of_length_change_no_verdict(void **state) {
    (void)state;
    for (int seed = 0; seed < SEEDS; seed++) {
        job made = any_job(seed);
        int leaks = judge_job(&made).leaks;
        int steps = made.steps;
        for (int percent = 96; percent <= 104; percent += 4) {
            made.steps = steps * percent / 100 + 1;
            if (judge_job(&made).leaks != leaks)
                fail_msg("seed %d at %d%%", seed, percent);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(healthy_jobs_pass),
        cmocka_unit_test(adding_a_leak_fails_a_job_that_passed),
        cmocka_unit_test(the_three_parts_add_up_to_the_rise),
        cmocka_unit_test(neither_a_name_nor_a_library_changes_a_verdict),
        cmocka_unit_test(a_few_percent_of_length_change_no_verdict)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
