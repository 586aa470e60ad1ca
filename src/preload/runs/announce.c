#include "runs/announce.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/size.h"
#include "base/warn.h"
#include "journal/writer.h"
#include "support/command.h"
#include "support/per_process.h"
#include "support/settings.h"

// Each allowance is a head start and then a share of the time that passes, so the first runs are
// always announced, and so is any run that is long beside the cost of announcing it.
static const double FREE_LINES = 100;
static const double LINES_PER_SECOND = 1;
static const double FREE_REPORT_SECONDS = 0.5; // For the first FREE_REPORTS runs alone.
static const double REPORT_SHARE = 0.01;
static const double JUDGED_BYTES_PER_SECOND = 4e6; // Of the journal, roughly.
enum { FREE_REPORTS = 16 };
enum { FREE_REPORT_BYTES = 32 << 10, REPORT_BYTES_PER_SECOND = 32 << 10 };

static PER_PROCESS struct {
    run *first;
    run *last;
    double started;
    double lines;
    int64_t runs;
    _Atomic int64_t report_microseconds;
} queue;

void announce_later(run *ended) {
    ended->next = NULL;
    *(queue.first ? &queue.last->next : &queue.first) = ended;
    queue.last = ended;
}

static void print_line(const run *ended) {
    side counted = state_counted_side();
    long long count = ended->live_count[counted];
    char left[80] = "nothing";
    if (count > 0)
        snprintf(left, sizeof left, "%s in %lld allocation%s",
                 size_format(ended->live_bytes[counted]).text, count, count == 1 ? "" : "s");
    warn_user("run %u%s%s%s %s: %s peak %s, %s carried in, %s outlived it", ended->number,
              ended->name ? " (" : "", ended->name ? ended->name : "", ended->name ? ")" : "",
              ended->failed ? "failed" : "finished", counted == SIDE_GPU ? "GPU" : "CPU",
              size_format(ended->peak_bytes).text, size_format(ended->carried_bytes).text, left);
}

// A process's own allowance is not enough where each run is a new process. The report's size stands
// for the cost of making it, and its age for the time since any process of the sweep paid that.
static bool report_is_due(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/report.json", settings.given.text[OPTION_OUT]);
    struct stat report;
    if (stat(path, &report) != 0 || report.st_size <= FREE_REPORT_BYTES)
        return true;
    double age = clock_seconds(CLOCK_REALTIME) - (double)report.st_mtime;
    return (double)report.st_size <= (age - 1) * REPORT_BYTES_PER_SECOND;
}

void announce_and_unlock(bool refresh_report) {
    double now = clock_seconds(CLOCK_MONOTONIC);
    if (queue.started == 0)
        queue.started = now;
    double elapsed = now - queue.started;
    refresh_report &= queue.first && !journal_failed();
    for (; queue.first; queue.first = queue.first->next) {
        if (queue.lines < FREE_LINES + elapsed * LINES_PER_SECOND) {
            print_line(queue.first);
            queue.lines++;
        }
        queue.runs++;
        free(queue.first->name);
        queue.first->name = NULL;
    }
    double allowance = elapsed * REPORT_SHARE - (double)journal_bytes() / JUDGED_BYTES_PER_SECOND +
                       (queue.runs <= FREE_REPORTS ? FREE_REPORT_SECONDS : 0);
    state_unlock();

    if (refresh_report && (double)queue.report_microseconds / 1e6 < allowance && report_is_due()) {
        command_run(SERVICE_REFRESH);
        queue.report_microseconds += (int64_t)((clock_seconds(CLOCK_MONOTONIC) - now) * 1e6);
    }
}

void announce_forget(void) {
    queue.first = queue.last = NULL;
}
