#include "options/options.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/size.h"

enum { FOR_BOTH = FOR_LAUNCH | FOR_REPORT };

const option option_table[OPTION_COUNT] = {
    [OPTION_OUT] = {"out", "GPULEAK_OUT", "DIR", TAKES_PATH, FOR_LAUNCH,
                    "where journals and reports go (default: under ./gpuleak-reports)"},
    [OPTION_RUN_FUNCTION] = {"run-function", "GPULEAK_RUN_FUNCTION", "NAME", TAKES_FUNCTION,
                             FOR_LAUNCH, "each call of this Python function is a run"},
    [OPTION_RUN_PER_PROCESS] = {"run-per-process", "GPULEAK_RUN_PER_PROCESS", NULL, TAKES_NOTHING,
                                FOR_LAUNCH,
                                "each process that uses the GPU is a run, as in a shell loop"},
    [OPTION_FAIL_ON_LEAK] = {"fail-on-leak", "GPULEAK_FAIL_ON_LEAK", NULL, TAKES_NOTHING, FOR_BOTH,
                             "exit 23 on a leak, and 24 when the job could not be judged"},
    [OPTION_FAIL_ON] = {"fail-on", "GPULEAK_FAIL_ON", "LIST", TAKES_TEXT, FOR_BOTH,
                        "gate on these verdicts and memories, and on more: leak,device,host,peak"},
    [OPTION_MAX_PEAK] = {"max-peak", "GPULEAK_MAX_PEAK", "SIZE", TAKES_SIZE, FOR_BOTH,
                         "gate, and also exit 23 if a peak is above this size"},
    [OPTION_TOLERANCE] = {"tolerance", "GPULEAK_TOLERANCE", "SIZE", TAKES_SIZE, FOR_BOTH,
                          "ignore findings and growth below this size (default: 1MiB)"},
    [OPTION_SUPPRESSIONS] = {"suppressions", "GPULEAK_SUPPRESSIONS", "FILE", TAKES_PATH, FOR_BOTH,
                             "findings that match a rule in this file do not gate"},
    [OPTION_WRITE_SUPPRESSIONS] = {"write-suppressions", NULL, "FILE", TAKES_PATH, FOR_REPORT,
                                   "write a rule for each finding that gates"},
    [OPTION_BASELINE] = {"baseline", "GPULEAK_BASELINE", "OLD", TAKES_PATH, FOR_BOTH,
                         "compare with this report.json or folder: only what is worse gates"},
    [OPTION_PATCH] = {"patch", NULL, NULL, TAKES_NOTHING, FOR_REPORT,
                      "print the fixes as a diff for `git apply`, in place of the report"},
    [OPTION_JUNIT] = {"junit", "GPULEAK_JUNIT", "FILE", TAKES_PATH, FOR_BOTH,
                      "also write the report as JUnit XML"},
    [OPTION_METRICS] = {"metrics", "GPULEAK_METRICS", "FILE", TAKES_PATH, FOR_BOTH,
                        "keep the peaks, books and findings in this file, for Prometheus"},
    [OPTION_GRACE] =
        {"grace", "GPULEAK_GRACE", "SECONDS", TAKES_SECONDS, FOR_LAUNCH,
         "how long a process may outlive its run before it is an orphan (default: 10)"},
    [OPTION_KILL_ORPHANS] = {"kill-orphans", "GPULEAK_KILL_ORPHANS", NULL, TAKES_NOTHING,
                             FOR_LAUNCH, "end this job's orphans as they are found"},
    [OPTION_NATIVE] = {"native", "GPULEAK_NATIVE", NULL, TAKES_NOTHING, FOR_LAUNCH,
                       "record C and C++ frames for tensors too"},
    [OPTION_WANDB_SUMMARY] = {"wandb-summary", "GPULEAK_WANDB_SUMMARY", NULL, TAKES_NOTHING,
                              FOR_LAUNCH, "add each run's carried bytes to its wandb summary"},
    [OPTION_SWEEP] = {"sweep", "GPULEAK_SWEEP", "NAME", TAKES_TEXT, FOR_BOTH,
                      "the job to join, or to report on (default: a new one, or the latest)"},
};

static bool is_one_of(const char *text, const char *const words[4]) {
    for (int i = 0; i < 4; i++)
        if (strcasecmp(text, words[i]) == 0)
            return true;
    return false;
}

static bool means_on(const char *text) {
    return is_one_of(text, (const char *const[]){"1", "true", "yes", "on"});
}

static bool means_off(const char *text) {
    return is_one_of(text, (const char *const[]){"0", "false", "no", "off"});
}

static bool is_dotted_name(const char *text) {
    bool at_start = true;
    for (; *text; text++) {
        unsigned char c = (unsigned char)*text;
        bool letter = c >= 0x80 || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
        if (!letter && (at_start || !(c == '.' || (c >= '0' && c <= '9'))))
            return false;
        at_start = c == '.';
    }
    return !at_start;
}

// By hand, as strtod would follow the program's locale. Negative for anything else.
static double parse_seconds(const char *text) {
    double digits = 0;
    double divisor = 0;
    const char *at = text;
    for (; (*at >= '0' && *at <= '9') || (*at == '.' && divisor == 0); at++) {
        digits = *at == '.' ? digits : digits * 10 + (*at - '0');
        divisor = *at == '.' ? 1 : divisor * 10;
    }
    bool is_number = at - text > (divisor > 0) && at - text <= 12 && (!*at || strcmp(at, "s") == 0);
    return is_number ? digits / (divisor > 0 ? divisor : 1) : -1;
}

// What the value should have been, or NULL if it is good.
static const char *expectation(option_value takes, const char *text) {
    int64_t bytes = 0;
    switch (takes) {
    case TAKES_NOTHING:
        return means_on(text) || means_off(text) ? NULL : "1 or 0";
    case TAKES_SIZE:
        return size_parse(text, &bytes) ? NULL : "a size such as 4096, 64M or 0.5GiB";
    case TAKES_SECONDS:
        return parse_seconds(text) >= 0 ? NULL : "a number of seconds such as 30 or 0.5";
    case TAKES_FUNCTION:
        return is_dotted_name(text) ? NULL : "a name such as train, module.train or Class.method";
    case TAKES_PATH:
    case TAKES_TEXT:
        break;
    }
    return *text && strlen(text) < PATH_MAX / 2 ? NULL : "between 1 and 2047 characters long";
}

void options_from_environment(options *given) {
    for (int id = 0; id < OPTION_COUNT; id++) {
        const char *variable = option_table[id].variable;
        given->text[id] = variable ? environment_get(variable) : NULL;
    }
}

bool options_check(const options *given, bool as_flags, option_error *error) {
    for (int id = 0; id < OPTION_COUNT; id++) {
        const option *entry = &option_table[id];
        const char *expected = given->text[id] ? expectation(entry->takes, given->text[id]) : NULL;
        if (expected) {
            snprintf(error->text, sizeof error->text, "%s%s must be %s, not '%.200s'",
                     as_flags ? "--" : "", as_flags ? entry->flag : entry->variable, expected,
                     given->text[id]);
            return false;
        }
    }
    return true;
}

void options_anchor_paths(options *given) {
    for (int id = 0; id < OPTION_COUNT; id++) {
        const char *path = given->text[id];
        if (option_table[id].takes != TAKES_PATH || !path || *path == '/')
            continue;
        char folder[PATH_MAX];
        char *absolute = NULL;
        if (getcwd(folder, sizeof folder) && asprintf(&absolute, "%s/%s", folder, path) > 0)
            given->text[id] = absolute;
    }
}

bool options_switch(const options *given, option_id id) {
    return given->text[id] && !means_off(given->text[id]);
}

int64_t options_tolerance(const options *given) {
    int64_t bytes = DEFAULT_TOLERANCE;
    if (given->text[OPTION_TOLERANCE])
        size_parse(given->text[OPTION_TOLERANCE], &bytes);
    return bytes;
}

double options_grace_seconds(const options *given) {
    const char *text = given->text[OPTION_GRACE];
    return text ? parse_seconds(text) : DEFAULT_GRACE_SECONDS;
}

bool options_ask_for_gate(const options *given) {
    return options_switch(given, OPTION_FAIL_ON_LEAK) || given->text[OPTION_FAIL_ON] ||
           given->text[OPTION_MAX_PEAK];
}
