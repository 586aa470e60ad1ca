#include "cli/report.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "advice/advice.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/exit_codes.h"
#include "base/lock.h"
#include "base/warn.h"
#include "cli/arguments.h"
#include "cli/files.h"
#include "cli/judging.h"
#include "cli/latest.h"
#include "cli/stored.h"
#include "cli/symbols.h"
#include "gate/baseline.h"
#include "gate/gate.h"
#include "gate/unearned.h"
#include "journal/folder.h"
#include "options/sweep.h"
#include "records/encode.h"
#include "records/roster.h"
#include "report/describe.h"
#include "report/fingerprint.h"
#include "report/json_reader.h"
#include "report/render.h"
#include "util/memory.h"

static bool is_silent(report_moment moment) {
    return moment == MOMENT_BOUNDARY || moment == MOMENT_PRINT;
}

static sweep *read_journals(const journal_set *journals, const options *given, report_moment moment,
                            arena *kept) {
    judge_settings settings = judging_here();
    settings.name = journals->sweep;
    settings.tolerance = given->text[OPTION_TOLERANCE] ? options_tolerance(given) : -1;
    settings.run_function = moment == MOMENT_ASKED ? NULL : given->text[OPTION_RUN_FUNCTION];
    settings.first_has_ended = moment == MOMENT_EXIT || moment == MOMENT_LAUNCH_ENDED;
    if (is_silent(moment) && !given->text[OPTION_METRICS]) // NVML is slow to start.
        settings.number_gpu = NULL;
    sweep *all = judge_new(settings, kept);
    ARRAY_EACH (path, journals->paths) {
        journal_reading reading = judging_read(*path, all, kept);
        bool being_written =
            reading.condition == JOURNAL_TORN && reading.detail > 1 && judge_latest_is_running(all);
        SCOPED char *problem = being_written ? NULL : journal_explain(reading, *path);
        if (problem)
            judge_add_blind_spot(all, problem, true);
    }
    return all;
}

char *report_as_json(const journal_set *journals) {
    arena kept = {0};
    sweep *all = read_journals(journals, &(options){0}, MOMENT_ASKED, &kept);
    sweep_report *report = judge_report(all);
    advice_choose(report, &kept);
    phrase words;
    json_render(report, phrase_begin(&words));
    arena_free(&kept);
    return phrase_end(&words);
}

// Returns why the job cannot be judged against it, or NULL.
static const char *check_baseline(const options *given, const sweep_report *old,
                                  const journal_set *journals, report_moment moment) {
    const char *path = given->text[OPTION_BASELINE];
    if (path && !old)
        return "The baseline could not be read. Name a report.json of an earlier job, or its "
               "folder.";
    if (!old || !*old->sweep || strcmp(old->sweep, journals->sweep) != 0)
        return NULL;
    if (moment != MOMENT_ASKED)
        return "The baseline has this job's own name, so this job's report may have replaced it. "
               "Keep the baseline apart from the output, and give each job its own name.";
    warn_user("the baseline %s has this job's own name, %s. It may be the same job.", path,
              old->sweep);
    return NULL;
}

static bool write_file(const char *path, void (*render)(const sweep_report *, FILE *),
                       const sweep_report *report) {
    file_in_progress file = files_begin(path);
    if (file.out)
        render(report, file.out);
    return files_commit(&file);
}

static bool write_in(const char *folder, const char *name,
                     void (*render)(const sweep_report *, FILE *), const sweep_report *report) {
    SCOPED char *path = memory_format("%s/%s", folder, name);
    return write_file(path, render, report);
}

// A report from earlier in the sweep must not be left to stand for the last one.
static bool save_json(const char *folder, const sweep_report *report, report_moment moment) {
    SCOPED char *path = memory_format("%s/report.json", folder);
    bool written = write_file(path, json_render, report);
    if (!written && moment != MOMENT_ASKED)
        unlink(path);
    return written;
}

static void tell_github(const sweep_report *report) {
    const char *in_actions = environment_get("GITHUB_ACTIONS");
    if (!in_actions || strcmp(in_actions, "true") != 0)
        return;
    github_render_annotations(report, stderr);
    const char *path = environment_get("GITHUB_STEP_SUMMARY");
    FILE *summary = path ? fopen(path, "ae") : NULL;
    if (summary)
        github_render_summary(report, summary);
    if (path && (!summary || fclose(summary) != 0))
        warn_user("cannot write the step summary %s: %s", path, strerror(errno));
}

// A stream, such as /dev/stdout, gets only the last report's.
static bool write_metrics(const options *given, const sweep_report *report, bool is_last) {
    const char *path = given->text[OPTION_METRICS];
    SCOPED char *target = path ? files_follow_link(path) : NULL;
    return !target || (!is_last && !files_is_replaced(target)) ||
           write_file(target, metrics_render, report);
}

// Returns whether the files that were asked for by name were written.
static bool write_named_files(const options *given, const gate *rules, const sweep_report *report) {
    bool written =
        !given->text[OPTION_JUNIT] || write_file(given->text[OPTION_JUNIT], junit_render, report);
    written &= write_metrics(given, report, true);
    if (given->text[OPTION_WRITE_SUPPRESSIONS]) {
        file_in_progress file = files_begin(given->text[OPTION_WRITE_SUPPRESSIONS]);
        if (file.out)
            gate_write_suppressions(rules, report, file.out);
        written &= files_commit(&file);
    }
    return written;
}

static void print_latest_failure(const sweep_report *report) {
    size_t count = report->out_of_memory.count;
    if (count)
        terminal_render_out_of_memory(report, &report->out_of_memory.items[count - 1], stderr);
}

// The largest leak gets one line, which the roster keeps other processes from repeating. So a line
// about memory that the program later dropped leaves the next leak its own.
static void warn_early(const options *given, const sweep *all, const sweep_report *report) {
    const report_finding *leak = describe_largest_leak(report);
    if (!leak || judge_has_warned_of(all, leak->fingerprint))
        return;
    first_process first;
    if (sweep_find_first(&first)) {
        roster list;
        roster_locate(&list, given, first.who);
        char line[128];
        fingerprint_text name = fingerprint_format(leak->fingerprint);
        record_encode(RECORD(warned, .time_us = clock_microseconds(), .fingerprint = name.text),
                      line, sizeof line);
        roster_append(&list, line, &(bool){false});
    }
    SCOPED char *warning = describe_early_warning(report);
    warn_user("%s", warning);
}

// With no journal, files are left only in a folder that the user chose for this sweep.
static bool keeps_files(const options *given, const journal_set *journals, report_moment moment) {
    return journals->paths.count > 0 || (moment != MOMENT_ASKED && !sweep_folder_is_default(given));
}

static int publish(const options *given, const journal_set *journals, gate *rules,
                   const sweep_report *old, report_moment moment, const char *loss) {
    const char *folder = given->text[OPTION_OUT];
    arena kept = {0};
    sweep *all = read_journals(journals, given, moment, &kept);
    if (loss)
        judge_add_blind_spot(all, loss, true);
    const char *doubt = check_baseline(given, old, journals, moment);
    if (doubt)
        judge_add_blind_spot(all, doubt, true);
    sweep_report *report = judge_report(all);
    advice_choose(report, &kept);
    if (old && !doubt)
        baseline_compare(report, old, &kept);
    gate_apply(rules, report);
    unearned_check(report, &kept);
    int code = (const int[]){EXIT_PASS, EXIT_FAIL, EXIT_UNJUDGED}[report->result];

    bool saved = moment != MOMENT_PRINT && keeps_files(given, journals, moment) &&
                 save_json(folder, report, moment);
    if (moment == MOMENT_PRINT) {
        ARRAY_EACH (run, report->runs) // These stacks are nearly all of a test suite's report.
            run->outlived.count = 0;
        json_render(report, stdout);
    } else if (moment == MOMENT_OUT_OF_MEMORY) {
        print_latest_failure(report);
    } else if (moment == MOMENT_GROWTH) {
        warn_early(given, all, report);
    } else if (moment == MOMENT_BOUNDARY) {
        write_metrics(given, report, false);
    } else {
        (options_switch(given, OPTION_PATCH) ? patch_render : terminal_render)(
            report, moment == MOMENT_ASKED ? stdout : stderr);
        fflush(stdout);
        tell_github(report);
        if (saved && write_in(folder, "report.html", html_render, report))
            warn_user("full report: %s/report.html and report.json", folder);
        if (!write_named_files(given, rules, report) && moment == MOMENT_ASKED)
            code = EXIT_USAGE;
    }
    arena_free(&kept);
    symbols_close();
    return code;
}

// Several processes may report at once, and an older reading must not replace a newer one. Where
// the lock cannot be had in time, as from a stopped process, the report goes ahead without it.
static int lock_folder(const char *folder, report_moment moment) {
    int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock >= 0)
        lock_patiently(lock, is_silent(moment) ? 100 : 5000);
    return lock;
}

static void check_folder_has_sweep(const options *given, const journal_set *journals, int failure) {
    const char *folder = given->text[OPTION_OUT];
    if (failure)
        arguments_refuse("cannot read the folder %s: %s", folder, strerror(failure));
    if (journals->paths.count == 0 && journals->other_sweeps > 0)
        arguments_refuse("%s has no journal of the sweep '%s'", folder, journals->sweep);
    if (journals->other_sweeps > 0 && !given->text[OPTION_SWEEP])
        warn_user("%s holds %zu sweeps. This is the latest, %s; --sweep chooses another.", folder,
                  journals->other_sweeps + 1, journals->sweep);
}

// Returns whether all are good, having printed the cause if not. Either result may be NULL.
static bool read_rules(const options *given, gate **rules, sweep_report **old) {
    const char *baseline = given->text[OPTION_BASELINE];
    *rules = gate_new(given->text[OPTION_FAIL_ON], given->text[OPTION_SUPPRESSIONS]);
    bool is_good = *rules && gate_set_peak(*rules, given->text[OPTION_MAX_PEAK], baseline != NULL);
    *old = baseline ? stored_report_read(baseline) : NULL;
    return is_good && (*old || !baseline);
}

bool report_check_rules(const options *given) {
    gate *rules = NULL;
    sweep_report *old = NULL;
    bool are_good = read_rules(given, &rules, &old);
    gate_free(rules);
    report_free(old);
    return are_good;
}

int report_sweep(const options *given, report_moment moment, const char *loss) {
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    int lock = lock_folder(given->text[OPTION_OUT], moment);
    journal_set journals;
    bool listed = journal_set_find(&journals, given->text[OPTION_OUT], given->text[OPTION_SWEEP]);
    if (moment == MOMENT_ASKED)
        check_folder_has_sweep(given, &journals, listed ? 0 : errno);

    int code = EXIT_UNJUDGED;
    if (moment != MOMENT_EXIT || journals.paths.count > 0 || loss || options_ask_for_gate(given)) {
        gate *rules = NULL;
        sweep_report *old = NULL;
        // Under a bare preload a bad rule is found only here, and is told once, at the end.
        warn_mute(is_silent(moment) || moment == MOMENT_OUT_OF_MEMORY || moment == MOMENT_GROWTH);
        bool are_good = read_rules(given, &rules, &old);
        warn_mute(is_silent(moment));
        if (!are_good && moment == MOMENT_ASKED)
            exit(EXIT_USAGE);
        rules = rules ? rules : gate_new(NULL, NULL);
        code = publish(given, &journals, rules, old, moment, loss);
        code = are_good ? code : EXIT_UNJUDGED;
        gate_free(rules);
        report_free(old);
    }
    journal_set_free(&journals);
    if (lock >= 0)
        close(lock);
    return code;
}

int report_main(char **words) {
    sweep_leave_enclosing();
    options given;
    char **folders = arguments_read(words, FOR_REPORT, &given);
    if (!folders[0] || folders[1])
        arguments_refuse("report takes one folder. See gpuleak report --help");
    SCOPED char *folder = latest_sweep_folder(folders[0], given.text[OPTION_SWEEP]);
    given.text[OPTION_OUT] = folder;
    int code = report_sweep(&given, MOMENT_ASKED, NULL);
    return options_ask_for_gate(&given) || code == EXIT_USAGE ? code : EXIT_SUCCESS;
}
