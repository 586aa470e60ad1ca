#include <string.h>

#include "cli/arguments.h"
#include "cli/bare.h"
#include "cli/descriptors.h"
#include "cli/doctor.h"
#include "cli/launch.h"
#include "cli/ps.h"
#include "cli/report.h"
#include "cli/why.h"
#include "options/services.h"
#include "util/memory.h"

// The library looks for this, and stands aside if it has been preloaded into the command.
__attribute__((visibility("default"))) const char gpuleak_is_command = 1;

static int refresh(const options *given) {
    return report_sweep(given, MOMENT_BOUNDARY, NULL);
}

static int print_json(const options *given) {
    return report_sweep(given, MOMENT_PRINT, NULL);
}

static int print_out_of_memory(const options *given) {
    return report_sweep(given, MOMENT_OUT_OF_MEMORY, NULL);
}

static int warn_of_growth(const options *given) {
    return report_sweep(given, MOMENT_GROWTH, NULL);
}

static const struct {
    const char *name;
    int (*run)(char **words);
    int (*serve)(const options *given); // In its place, for one of options/services.h.
} commands[] = {
    {"report", report_main, NULL},
    {"doctor", doctor_main, NULL},
    {"ps", ps_main, NULL},
    {"why", why_main, NULL},
    {SERVICE_WATCH, NULL, bare_start_watcher},
    {SERVICE_CONCLUDE, NULL, bare_conclude},
    {SERVICE_REFRESH, NULL, refresh},
    {SERVICE_PRINT, NULL, print_json},
    {SERVICE_OUT_OF_MEMORY, NULL, print_out_of_memory},
    {SERVICE_WARN, NULL, warn_of_growth},
};

int main(int count, char **words) {
    memory_guard_json();
    for (size_t i = 0; count > 1 && i < sizeof commands / sizeof *commands; i++) {
        if (strcmp(words[1], commands[i].name) != 0)
            continue;
        if (commands[i].run)
            return commands[i].run(words + 2);
        if (count != 4)
            arguments_refuse("%s is for gpuleak's own use", words[1]);
        descriptors_fill_standard();
        options given;
        arguments_read(words + count, FOR_REPORT, &given);
        given.text[OPTION_SWEEP] = words[2];
        given.text[OPTION_OUT] = words[3];
        return commands[i].serve(&given);
    }
    return launch_main(words + (count > 0));
}
