// A rule that names a finding's alias names the finding. No JSON has their paths, hence C.
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "gate/suppressions.h"

static bool names(const char *line) {
    path_step first[] = {{"__main__.model", STEP_GLOBAL},
                         {".layers", STEP_ATTRIBUTE},
                         {"[*]", STEP_ITEM},
                         {".history", STEP_ATTRIBUTE}};
    path_step second[] = {{"__main__.stats", STEP_GLOBAL}};
    report_alias aliases[] = {{0xa1, {first, 4}}, {0xa2, {second, 1}}};
    report_finding finding = {.fingerprint = 0xf0, .held_by = {first, 2}, .aliases = {aliases, 2}};

    suppression_file file = {0};
    suppressions_error error;
    assert_true(suppressions_parse(&file, line, strlen(line), &error));
    bool named = suppression_names(file.rules.items, &finding);
    suppressions_clear(&file);
    return named;
}

static void by_fingerprint(void **state) {
    (void)state;
    assert_true(names("fingerprint 00000000000000f0 # its own"));
    assert_true(names("fingerprint 00000000000000A2 # an alias"));
    assert_false(names("fingerprint 00000000000000a3 # neither"));
}

static void by_holder(void **state) {
    (void)state;
    assert_true(names("holder layers[*].history # an alias"));
    assert_true(names("holder __main__.stats # the other"));
    assert_false(names("holder history __main__.stats # half of each"));
    assert_false(names("frame __main__.stats # no holder's rule"));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(by_fingerprint),
                                       cmocka_unit_test(by_holder)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
