// A tape's peak is that of a plain count of the same events, however they are folded.
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/numbers.h"
#include "ledger/tape.h"
#include "stack/backward.h"

enum { SITES = 12, BLOCKS = 300, EVENTS = 5000, SEEDS = 20, GAUGE = MEMORY_DEVICE };

static tape_cursor cursor;

static void start_afresh(void) {
    tape_after_fork();
    cursor = NULL;
}

static uint32_t site_number(int number) {
    static char contexts[SITES];
    return site_intern((site_kind){.memory = MEMORY_DEVICE, .context = &contexts[number]}, NULL, 0)
        ->id;
}

static peak_row row_at(const tape_view *view, int number) {
    for (size_t i = 0; i < view->count; i++)
        if (view->rows[i].site == site_number(number))
            return view->rows[i];
    return (peak_row){0};
}

static void check_seed(unsigned seed) {
    int64_t sizes[BLOCKS] = {0};
    int64_t live[SITES] = {0};
    int64_t at_peak[SITES] = {0};
    int64_t highs[SITES] = {0};
    int64_t in_use = 0;
    int64_t peak = 0;
    start_afresh();
    for (int event = 0; event < EVENTS; event++) {
        int block = rand_r(&seed) % BLOCKS;
        int place = block % SITES;
        int64_t bytes = sizes[block] ? -sizes[block] : 1 + rand_r(&seed) % 1000;
        tape_add(GAUGE, &cursor, 512 * (uint64_t)(block + 1), bytes, site_number(place),
                 rand_r(&seed) % 200);
        sizes[block] += bytes;
        live[place] += bytes;
        in_use += bytes;
        highs[place] = bytes > 0 ? larger(highs[place], in_use) : highs[place];
        if (in_use > peak)
            memcpy(at_peak, live, sizeof live);
        peak = larger(peak, in_use);
    }
    tape_view then;
    tape_view now;
    assert_true(tape_read(GAUGE, TAPE_PEAK, &then));
    assert_true(tape_read(GAUGE, TAPE_NOW, &now));
    assert_int_equal(then.bytes, peak);
    assert_int_equal(now.bytes, in_use);
    for (int place = 0; place < SITES; place++) {
        assert_int_equal(row_at(&then, place).bytes, at_peak[place]);
        assert_int_equal(row_at(&then, place).high, highs[place]);
        assert_int_equal(row_at(&now, place).bytes, live[place]);
    }
    free(then.rows);
    free(now.rows);
}

static void test_the_peak_and_its_contents_are_exact(void **state) {
    (void)state;
    for (unsigned seed = 0; seed < SEEDS; seed++)
        check_seed(seed);
}

static void test_the_news_add_up_to_the_peak(void **state) {
    (void)state;
    int64_t sizes[SITES] = {0};
    peak_row told[SITES] = {0};
    unsigned seed = 1;
    int short_readings = 0;
    start_afresh();
    for (int event = 0; event < EVENTS; event++) {
        int place = rand_r(&seed) % SITES;
        int64_t bytes = sizes[place] ? -sizes[place] : 1 + rand_r(&seed) % 1000;
        backward_running = event / 20 % 2;
        tape_add(GAUGE, &cursor, (uint64_t)place + 1, bytes, site_number(place), true);
        sizes[place] += bytes;
        if (event % 3)
            continue;
        tape_view whole;
        tape_view news;
        assert_true(tape_read(GAUGE, TAPE_PEAK, &whole));
        assert_true(tape_read(GAUGE, TAPE_NEWS, &news));
        short_readings += news.count < whole.count;
        for (place = 0; place < SITES; place++) {
            peak_row expected = row_at(&whole, place);
            told[place] = row_at(&news, place).site ? row_at(&news, place) : told[place];
            assert_memory_equal(&told[place], &expected, sizeof expected);
        }
        free(whole.rows);
        free(news.rows);
    }
    backward_running = false;
    assert_true(short_readings > EVENTS / 4);
}

static void test_only_the_peaks_own_blocks_are_followed(void **state) {
    (void)state;
    uint32_t place = site_number(0);
    start_afresh();
    for (uint64_t key = 1; key <= 3; key++)
        tape_add(GAUGE, &cursor, key, 1 << key, place, true);
    tape_add(GAUGE, &cursor, 3, -8, place, true);
    backward_running = true;
    tape_add(GAUGE, &cursor, 3, 5, place, true); // Another block, at an address that the peak had.
    tape_add(GAUGE, &cursor, 3, -5, place, true);
    tape_add(GAUGE, &cursor, 2, -4, place, true);
    backward_running = false;
    tape_add(GAUGE, &cursor, 1, -2, place, true);
    tape_view view;
    assert_true(tape_read(GAUGE, TAPE_PEAK, &view));
    assert_true(view.is_followed);
    assert_int_equal(view.rows->freed_before_pass, 8);
    assert_int_equal(view.rows->freed_in_pass, 4);
    assert_int_equal(view.after_pass, 2);
    free(view.rows);
}

// Only the first thread's calls are serialised, as a GPU's tensors are beside the driver's blocks.
static void *churn(void *number) {
    int place = *(int *)number;
    uint32_t id = site_number(place);
    for (int event = 0; event <= 4 * EVENTS; event++)
        tape_add(GAUGE, &cursor, (uint64_t)place + 1, event % 2 ? -100 : 100, id, place == 0);
    return NULL;
}

static void test_no_event_is_lost_among_threads(void **state) {
    (void)state;
    int numbers[] = {0, 1, 2};
    pthread_t threads[3];
    start_afresh();
    for (int i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, churn, &numbers[i]), 0);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    tape_view view;
    assert_true(tape_read(GAUGE, TAPE_PEAK, &view));
    assert_int_equal(view.bytes, 300);
    assert_int_equal(view.events, 3 * (4 * EVENTS + 1));
    free(view.rows);
}

// Tapes are never freed.
const char *__lsan_default_options(void);  // NOLINT(bugprone-reserved-identifier)
const char *__lsan_default_options(void) { // NOLINT(bugprone-reserved-identifier)
    return "detect_leaks=0";
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_peak_and_its_contents_are_exact),
        cmocka_unit_test(test_the_news_add_up_to_the_peak),
        cmocka_unit_test(test_only_the_peaks_own_blocks_are_followed),
        cmocka_unit_test(test_no_event_is_lost_among_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
