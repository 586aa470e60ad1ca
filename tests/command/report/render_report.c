// Gates the report on stdin and writes one output to stdout, so that tests can render reports that
// would take a cluster to produce:  render_report OUTPUT [FAIL_ON [SUPPRESSIONS]]
// A member `old` of the report is its baseline, and `max_peak` is the value of --max-peak.
#include <stdlib.h>
#include <string.h>

#include "base/exit_codes.h"
#include "earlier/files.h"
#include "gate/baseline.h"
#include "gate/gate.h"
#include "gate/unearned.h"
#include "report/describe.h"
#include "report/json_reader.h"
#include "report/render.h"

static void render_first_event(const sweep_report *report, FILE *out) {
    terminal_render_out_of_memory(report, report->out_of_memory.items, out);
}

static void render_early_warning(const sweep_report *report, FILE *out) {
    char *line = describe_early_warning(report);
    if (line)
        fprintf(out, "%s\n", line);
    free(line);
}

static const struct {
    const char *name;
    void (*render)(const sweep_report *, FILE *);
} outputs[] = {
    {"terminal", terminal_render},
    {"event", render_first_event},
    {"html", html_render},
    {"junit", junit_render},
    {"annotations", github_render_annotations},
    {"summary", github_render_summary},
    {"json", json_render},
    {"patch", patch_render},
    {"metrics", metrics_render},
    {"warning", render_early_warning},
};

int main(int argc, char **argv) {
    char *text = NULL;
    size_t capacity = 0;
    cJSON *json = getdelim(&text, &capacity, '\0', stdin) > 0 ? cJSON_Parse(text) : NULL;
    free(text);
    earlier_upgrade_report(json);
    earlier_upgrade_report(cJSON_GetObjectItem(json, "old"));
    sweep_report *report = report_from_json(json);
    sweep_report *old = report_from_json(cJSON_GetObjectItem(json, "old"));
    arena kept = {0};
    gate *rules = gate_new(argc > 2 ? argv[2] : NULL, argc > 3 ? argv[3] : NULL);
    const char *max_peak = cJSON_GetStringValue(cJSON_GetObjectItem(json, "max_peak"));
    bool usable = argc > 1 && report && rules && gate_set_peak(rules, max_peak, old != NULL);
    cJSON_Delete(json);
    if (usable) {
        if (old)
            baseline_compare(report, old, &kept);
        gate_apply(rules, report);
        unearned_check(report, &kept);
        if (strcmp(argv[1], "suppressions") == 0)
            gate_write_suppressions(rules, report, stdout);
        for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
            if (strcmp(argv[1], outputs[i].name) == 0)
                outputs[i].render(report, stdout);
    }
    gate_free(rules);
    report_free(report);
    report_free(old);
    arena_free(&kept);
    return usable ? 0 : EXIT_USAGE;
}
