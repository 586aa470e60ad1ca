// Plants a leak in each layer of the user's own Python, and checks what the report makes of it.
#include "cli/doctor.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/arguments.h"
#include "cli/doctor_trial.h"
#include "report/layout.h"
#include "util/json.h"
#include "util/memory.h"

enum { PLANTED_BYTES = 4 << 20 }; // As in _doctor.py.
enum { LAYER_COLUMN = 2, OUTCOME_COLUMN = 18, DETAIL_COLUMN = 29 };

// Even Python 2 can answer this.
static const char questions[] =
    "import json, platform, sys, sysconfig\n"
    "with open(sys.argv[1], 'w') as answer: json.dump({\n"
    "    'name': platform.python_implementation() + ' ' + platform.python_version(),\n"
    "    'path': sys.executable,\n"
    "    'preloaded': b'/libgpuleak.so' in open('/proc/self/maps', 'rb').read(),\n"
    "    'agent': '_gpuleak' in sys.modules,\n"
    "    'no_site': bool(sys.flags.no_site),\n"
    "    'supported': platform.python_implementation() == 'CPython'\n"
    "        and sys.version_info >= (3, 10) and not sysconfig.get_config_var('Py_GIL_DISABLED'),\n"
    "}, answer)\n";

typedef enum { NOT_TRIED, WORKS, FAILS } outcome;

typedef struct {
    layout page;
    char **python;
    bool failed;
    bool caught;
    outcome lines;   // Over all the leaks that were caught.
    outcome holders; // Over those of tensors: a bare address has no holder.
    cJSON *blind_spots;
} visit;

// Takes `detail`.
static outcome say(visit *doctor, const char *layer, outcome found, char *detail) {
    static const char *const words[] = {"not tried", "works", "FAILS"};
    static const style looks[] = {STYLE_DIM, STYLE_GOOD, STYLE_BAD};
    layout *page = &doctor->page;
    layout_tab(page, LAYER_COLUMN);
    layout_write(page, STYLE_PLAIN, layer);
    layout_tab(page, OUTCOME_COLUMN);
    layout_write(page, looks[found], words[found]);
    if (*detail)
        layout_tab(page, DETAIL_COLUMN);
    layout_take(page, STYLE_PLAIN, detail);
    layout_end_line(page);
    fflush(page->out);
    doctor->failed |= found == FAILS;
    return found;
}

// The log's first line that has `text`, or NULL. The caller frees it.
static char *line_with(const trial *done, const char *text) {
    const char *line = strstr(done->log, text);
    if (!line)
        return NULL;
    while (line > done->log && line[-1] != '\n')
        line--;
    return memory_format("%.*s", (int)strcspn(line, "\n"), line);
}

// A damaged installation cannot write a journal, so it shows only in the library's warning.
static char *damage_or(const trial *done, const char *otherwise) {
    char *warning = line_with(done, "Install gpuleak again");
    return warning ? warning : memory_copy_text(otherwise);
}

static char *describe_end(const trial *done) {
    if (WIFSIGNALED(done->status))
        return memory_format("Python was killed by signal %d (%s)", WTERMSIG(done->status),
                             strsignal(WTERMSIG(done->status)));
    return memory_format("it exited with code %d, saying: %.*s", WEXITSTATUS(done->status),
                         (int)strcspn(done->log, "\n"), done->log);
}

static char *explain_no_preload(const trial *done) {
    char *from_loader = line_with(done, "libgpuleak.so");
    if (from_loader)
        return from_loader;
    return memory_copy_text("this Python did not load the library. It is statically linked or "
                            "setuid, or a wrapper drops LD_PRELOAD: name the interpreter itself");
}

static char *explain_no_agent(const trial *done) {
    if (!json_flag(done->answer, "supported"))
        return memory_copy_text("gpuleak needs CPython 3.10 or later, with the GIL");
    if (json_flag(done->answer, "no_site"))
        return memory_copy_text("the agent starts with the site module: leave out -S");
    return damage_or(done, "this program loads Python after it starts, or hides Python's API. Use "
                           "a plain python executable");
}

static trial question_python(visit *doctor) {
    static char *usual[] = {"python", NULL};
    static char *other[] = {"python3", NULL};
    bool chosen = doctor->python[0];
    if (!chosen)
        doctor->python = usual;
    trial done = trial_run("python", doctor->python, "-c", questions);
    if (!chosen && !json_flag(done.answer, "supported")) {
        trial_free(&done);
        doctor->python = other;
        done = trial_run("python3", doctor->python, "-c", questions);
    }
    return done;
}

static bool check_python(visit *doctor) {
    trial done = question_python(doctor);
    layout_write(&doctor->page, STYLE_BOLD, "gpuleak " GPULEAK_VERSION);
    layout_end_line(&doctor->page);
    if (!done.answer) {
        say(doctor, "Python", FAILS, describe_end(&done));
    } else {
        say(doctor, "Python", WORKS,
            memory_format("%s, %s", json_text(done.answer, "name"),
                          json_text(done.answer, "path")));
        bool preloaded = json_flag(done.answer, "preloaded");
        bool agent = json_flag(done.answer, "agent");
        say(doctor, "preload", preloaded ? WORKS : FAILS,
            preloaded ? memory_copy_text("") : explain_no_preload(&done));
        if (preloaded)
            say(doctor, "Python agent", agent ? WORKS : FAILS,
                agent ? memory_copy_text("") : explain_no_agent(&done));
    }
    trial_free(&done);
    return !doctor->failed;
}

static const report_finding *find_planted(const sweep_report *report, memory_kind memory) {
    ARRAY_EACH (finding, report->findings)
        if (finding->verdict == VERDICT_LEAK && finding->memory == memory &&
            finding->bytes_per_run == PLANTED_BYTES)
            return finding;
    return NULL;
}

static void add_evidence(outcome *so_far, bool works) {
    *so_far = works && *so_far != FAILS ? WORKS : FAILS;
}

static void examine(visit *doctor, const report_finding *leak, bool is_tensor) {
    bool has_line = false;
    ARRAY_EACH (frame, leak->allocated_at)
        has_line |= strcmp(frame->function, "plant") == 0 && frame->line > 0;
    add_evidence(&doctor->lines, has_line);
    const char *root = leak->held_by.count ? leak->held_by.items->text : "";
    if (is_tensor)
        add_evidence(&doctor->holders, strcmp(root, "__main__.planted") == 0);
    doctor->caught = true;
}

static void note_blind_spots(visit *doctor, const sweep_report *report) {
    ARRAY_EACH (spot, report->blind_spots)
        json_set(doctor->blind_spots, *spot, cJSON_CreateTrue());
}

static outcome judge_trial(visit *doctor, const char *layer, const trial *done,
                           const report_finding *leak) {
    if (!done->answer || done->status != 0)
        return say(doctor, layer, FAILS, describe_end(done));
    if (json_get(done->answer, "absent"))
        return say(doctor, layer, NOT_TRIED, memory_copy_text(json_text(done->answer, "absent")));
    if (json_get(done->answer, "error"))
        return say(doctor, layer, FAILS, memory_copy_text(json_text(done->answer, "error")));
    if (done->report && done->report->unjudged_because.count)
        return say(doctor, layer, FAILS, damage_or(done, done->report->unjudged_because.items[0]));
    if (!leak)
        return say(doctor, layer, FAILS, memory_copy_text("the planted leak was not reported"));
    note_blind_spots(doctor, done->report);
    return say(doctor, layer, WORKS, memory_format("caught %d MiB per run", PLANTED_BYTES >> 20));
}

// `name` is the layer's in _doctor.py.
static outcome check_layer(visit *doctor, const char *layer, const char *name) {
    trial done = trial_run(name, doctor->python, trial_planter(), name);
    memory_kind memory = strcmp(name, "cpu") == 0 ? MEMORY_CPU : MEMORY_DEVICE;
    const report_finding *leak = done.report ? find_planted(done.report, memory) : NULL;
    outcome found = judge_trial(doctor, layer, &done, leak);
    if (leak && found == WORKS)
        examine(doctor, leak, strcmp(name, "driver") != 0);
    trial_free(&done);
    return found;
}

static void check_layers(visit *doctor) {
    static const char *const lines[] = {"no planted leak was caught", "named the allocating line",
                                        "the allocating line was not named"};
    static const char *const holders[] = {"no planted tensor was caught",
                                          "named the list that holds the tensors",
                                          "the list that holds the tensors was not named"};
    if (check_layer(doctor, "CUDA driver", "driver") == NOT_TRIED)
        say(doctor, "PyTorch on GPU", NOT_TRIED, memory_copy_text("it needs a GPU"));
    else
        check_layer(doctor, "PyTorch on GPU", "cuda");
    check_layer(doctor, "PyTorch on CPU", "cpu");
    say(doctor, "Python stacks", doctor->lines, memory_copy_text(lines[doctor->lines]));
    say(doctor, "holders", doctor->holders, memory_copy_text(holders[doctor->holders]));
}

static void conclude(visit *doctor, const char *folder) {
    layout *page = &doctor->page;
    const cJSON *spot = NULL;
    cJSON_ArrayForEach (spot, doctor->blind_spots) {
        layout_tab(page, LAYER_COLUMN);
        layout_write(page, STYLE_WARN, "blind spot");
        layout_tab(page, OUTCOME_COLUMN);
        layout_write(page, STYLE_PLAIN, spot->string);
        layout_end_line(page);
    }
    if (doctor->failed)
        layout_format(page, STYLE_BAD, "Not everything works. The logs are in %s", folder);
    else if (doctor->caught)
        layout_write(page, STYLE_GOOD, "Everything that could be tried works.");
    else
        layout_write(page, STYLE_WARN,
                     "No leak could be planted. Name the Python that you train with: "
                     "gpuleak doctor PATH/bin/python");
    layout_end_line(page);
}

int doctor_main(char **words) {
    if (arguments_is_help(words[0])) {
        puts("Usage: gpuleak doctor [PYTHON [ARG...]]\n\n"
             "Plant a small leak in this Python, or the one on PATH, and say which layers of\n"
             "gpuleak work there. Exits 1 if a layer fails, or if none could be tried.");
        return EXIT_SUCCESS;
    }
    if (words[0] && words[0][0] == '-')
        arguments_refuse("unknown option '%s'. See gpuleak doctor --help", words[0]);

    visit doctor = {
        .page = layout_for_terminal(stdout), .python = words, .blind_spots = cJSON_CreateObject()};
    const char *folder = trial_prepare();
    if (check_python(&doctor))
        check_layers(&doctor);
    conclude(&doctor, folder);
    cJSON_Delete(doctor.blind_spots);
    if (!doctor.failed)
        trial_remove_folder();
    return doctor.caught && !doctor.failed ? EXIT_SUCCESS : EXIT_FAILURE;
}
