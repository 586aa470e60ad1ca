// Any bytes, read as a journal, give a report that can be rendered, and never an unearned pass.
#undef NDEBUG
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "advice/advice.h"
#include "gate/gate.h"
#include "journal/reader.h"
#include "judge/judge.h"
#include "report/render.h"

static frame_list name_native_frame(const frame_record *frame, arena *kept) {
    report_frame named = {.function = frame->module, .file = "", .module = frame->module};
    return (frame_list){arena_copy(kept, &named, 1, sizeof named), 1};
}

static bool is_running(identity who) {
    return who.pid % 2;
}

static record_outcome take_record(const record *entry, void *all) {
    return judge_take_record(all, entry) ? RECORD_TAKEN : RECORD_INVALID;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *journal = size ? fmemopen((void *)data, size, "r") : NULL;
    if (!journal)
        return 0;
    arena kept = {0};
    sweep *all = judge_new((judge_settings){.name = "fuzz",
                                            .tolerance = -1,
                                            .name_native_frame = name_native_frame,
                                            .is_running = is_running},
                           &kept);
    char *problem = journal_explain(journal_read(journal, &kept, take_record, all), "journal");
    fclose(journal);
    if (problem)
        judge_add_blind_spot(all, problem, true);

    sweep_report *report = judge_report(all);
    advice_choose(report, &kept);
    gate *rules = gate_new(NULL, NULL);
    gate_apply(rules, report);
    assert(!problem || report->result != RESULT_PASS);
    FILE *nowhere = fopen("/dev/null", "w");
    assert(nowhere);
    terminal_render(report, nowhere);
    json_render(report, nowhere);
    junit_render(report, nowhere);
    github_render_summary(report, nowhere);
    fclose(nowhere);
    gate_free(rules);
    arena_free(&kept);
    free(problem);
    return 0;
}
