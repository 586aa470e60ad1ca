// Each excuse, with its evidence and without, and what it does not cover.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "made_up.h"

static const part GATHERED = {"gathered", .piece = 256 * KIB, .every = 1};
static const part REPLACED = {"output", .piece = 64 * KIB, .every = 1, .replaced = true};

static job beside_model(part subject, bool trains) {
    return (job){.steps = 200, trains, .parts = {{"model", .piece = 30 * MIB}, subject}};
}

#define assert_excused(made, words)                      \
    do {                                                 \
        judgement result = judge_job(&(made));           \
        assert_int_equal(result.leaks, 0);               \
        assert_false(result.is_unjudged);                \
        assert_non_null(strstr(result.reason, (words))); \
    } while (0)
#define assert_leaks(made) assert_int_equal(judge_job(&(made)).leaks, 1)

static void a_declared_limit_covers_items_that_would_fit(void **state) {
    (void)state;
    job made = beside_model(GATHERED, true);
    holder_record *evidence = &made.parts[1].evidence;
    *evidence = (holder_record){.bound = "a deque", .bound_bytes = 500 * GATHERED.piece};
    assert_excused(made, "a deque");
    evidence->bound_bytes = INT64_C(100) << 30;
    assert_leaks(made);
    evidence->bound_bytes = 10 * GATHERED.piece;
    assert_leaks(made);
}

static void emptying_covers_about_the_level_before(void **state) {
    (void)state;
    job made = beside_model(GATHERED, true);
    made.parts[1].emptied = 45;
    assert_int_equal(judge_job(&made).leaks, 0);
    made.parts[1].emptied = 120; // Once, and it has not come as far again.
    made.parts[1].from = 0.5;
    assert_leaks(made);
}

static void a_cache_that_evicts_down_to_a_high_floor_is_emptied_too(void **state) {
    (void)state;
    job made = beside_model(GATHERED, true);
    made.parts[1].emptied = 15;
    made.parts[1].left = 20;
    for (made.steps = 150; made.steps <= 400; made.steps += 7)
        assert_int_equal(judge_job(&made).leaks, 0);
    made.steps = 300;
    made.parts[1].emptied = 220; // One such fall shows no ceiling.
    made.parts[1].left = 125;
    assert_leaks(made);
}

static void one_model_does_not_cover_a_model_that_gains_tensors_as_it_trains(void **state) {
    (void)state;
    job made = beside_model(REPLACED, true);
    made.parts[1].evidence.model = true;
    assert_excused(made, "one model");
    made.parts[1].replaced = false;
    assert_leaks(made);
}

static void the_work_in_hand_must_grow_too_and_not_be_made_from_itself(void **state) {
    (void)state;
    job made = beside_model(REPLACED, true);
    assert_leaks(made);
    made.work_grows = true;
    assert_excused(made, "the work in hand");
    made.parts[1].evidence.regrown = true;
    assert_leaks(made);
}

static void a_result_is_read_whole_with_no_training_beside_it(void **state) {
    (void)state;
    job made = beside_model(GATHERED, false);
    assert_leaks(made);
    made.parts[1].evidence.reads = "all";
    assert_excused(made, "a result");
    made.trains = true;
    assert_leaks(made);
}

static void items_that_are_looked_up_are_a_result_only_once_their_loop_has_ended(void **state) {
    (void)state;
    job made = beside_model(GATHERED, false);
    made.parts[1].evidence.reads = "items";
    assert_leaks(made);
    made.steps_after = 200;
    assert_excused(made, "its loop");
    made.parts[1].evidence.reads = "never";
    assert_leaks(made);
}

static void a_result_does_not_cover_what_nobody_reads_behind_it(void **state) {
    (void)state;
    job made = beside_model(GATHERED, false);
    made.parts[1].evidence = (holder_record){.reads = "all", .wasted = 192 * KIB};
    report_account sums = judge_job(&made).account;
    assert_int_equal(sums.accused, 200 * 192 * KIB);
    assert_int_equal(sums.excused, 200 * 64 * KIB + 30 * MIB);
}

static void a_result_that_filled_the_gpu_is_accused(void **state) {
    (void)state;
    job made = beside_model(GATHERED, false);
    made.parts[1].evidence.reads = "all";
    made.fills_gpu = true;
    assert_leaks(made);
}

static void a_result_does_not_cover_what_piles_up_from_run_to_run(void **state) {
    (void)state;
    job made = beside_model(GATHERED, false);
    made.parts[1].evidence.reads = "all";
    made.runs = 5;
    assert_leaks(made);
}

static void what_no_search_saw_has_no_excuse(void **state) {
    (void)state;
    job made = beside_model(GATHERED, false);
    made.parts[1].evidence.reads = "all";
    made.parts[1].unsearched = true;
    assert_leaks(made);
}

static void holders_that_are_each_too_small_are_unexplained_together(void **state) {
    (void)state;
    static const char names[] = "abcdefghijklmnopqrst";
    job made = {.steps = 200, .trains = true};
    for (const char *name = names; *name; name++)
        job_add(&made, (part){name, .piece = 2 * KIB, .every = 1});
    judgement result = judge_job(&made);
    assert_int_equal(result.leaks, 1);
    assert_int_equal(result.account.unexplained, 20 * 200 * 2 * KIB);
}

static void unrelated_leaks_have_a_finding_and_a_fingerprint_each(void **state) {
    (void)state;
    job made = beside_model(GATHERED, true);
    made.parts[1].unsearched = true;
    job_add(&made, made.parts[1]); // In the same function, on another line.
    judgement result = judge_job(&made);
    assert_int_equal(result.leaks, 2);
    assert_int_not_equal(result.fingerprints[0], result.fingerprints[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_declared_limit_covers_items_that_would_fit),
        cmocka_unit_test(emptying_covers_about_the_level_before),
        cmocka_unit_test(a_cache_that_evicts_down_to_a_high_floor_is_emptied_too),
        cmocka_unit_test(one_model_does_not_cover_a_model_that_gains_tensors_as_it_trains),
        cmocka_unit_test(the_work_in_hand_must_grow_too_and_not_be_made_from_itself),
        cmocka_unit_test(a_result_is_read_whole_with_no_training_beside_it),
        cmocka_unit_test(items_that_are_looked_up_are_a_result_only_once_their_loop_has_ended),
        cmocka_unit_test(a_result_does_not_cover_what_nobody_reads_behind_it),
        cmocka_unit_test(a_result_that_filled_the_gpu_is_accused),
        cmocka_unit_test(a_result_does_not_cover_what_piles_up_from_run_to_run),
        cmocka_unit_test(what_no_search_saw_has_no_excuse),
        cmocka_unit_test(holders_that_are_each_too_small_are_unexplained_together),
        cmocka_unit_test(unrelated_leaks_have_a_finding_and_a_fingerprint_each)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
