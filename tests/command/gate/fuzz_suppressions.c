// Any bytes give either an error on a line that exists, or rules that survive being written again.
#undef NDEBUG
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "gate/suppressions.h"
#include "report/fingerprint.h"

static void check_round_trip(const suppression_file *file) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    suppressions_write(file, out);
    fclose(out);

    suppression_file again = {0};
    suppressions_error error;
    bool parsed = suppressions_parse(&again, text, size, &error);
    assert(parsed && again.has_version && again.rules.count == file->rules.count);
    for (size_t i = 0; i < file->rules.count; i++) {
        const suppression *before = &file->rules.items[i];
        const suppression *after = &again.rules.items[i];
        assert(before->kind == after->kind && before->max_bytes == after->max_bytes);
        assert(strcmp(before->subject, after->subject) == 0);
        assert(strcmp(before->reason, after->reason) == 0);
    }
    suppressions_clear(&again);
    free(text);
}

// A rule names the finding that its subject was copied from.
static void check_rule(const suppression *rule) {
    assert(*rule->reason && *rule->subject && rule->max_bytes >= SUPPRESSION_NO_CAP);
    const char *subject = rule->subject;
    report_frame frame = {.function = subject, .file = ""};
    report_finding finding = {.held_by = {&(path_step){subject, STEP_UNTYPED}, 1},
                              .allocated_at = {&frame, 1}};
    fingerprint_parse(subject, &finding.fingerprint);
    assert(suppression_names(rule, &finding));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    suppression_file file = {0};
    suppressions_error error = {0};
    if (suppressions_parse(&file, (const char *)data, size, &error)) {
        check_round_trip(&file);
        for (size_t i = 0; i < file.rules.count; i++)
            check_rule(&file.rules.items[i]);
    } else {
        assert(*error.message && error.line >= 1 && (size_t)error.line <= file.lines.count + 1);
    }
    suppressions_clear(&file);
    return 0;
}
