#include "cli/refresh.h"

#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/report.h"

enum { REST_PER_SECOND_OF_WORK = 20, METRICS_INTERVAL = 5 };

void refresh_step(refresh *self, const options *given, bool news) {
    double now = clock_seconds(CLOCK_MONOTONIC);
    // A server's checkpoints are no news to a watcher, which reads only the roster.
    self->wanted |=
        news || (given->text[OPTION_METRICS] && now >= self->started + METRICS_INTERVAL);
    if (self->child > 0 && waitpid(self->child, NULL, WNOHANG) == 0) {
        self->not_before = now + (now - self->started) * REST_PER_SECOND_OF_WORK;
        return;
    }
    self->child = 0;
    if (!self->wanted || now < self->not_before)
        return;
    self->wanted = false;
    self->started = now;
    if ((self->child = fork()) == 0)
        _exit(report_sweep(given, MOMENT_BOUNDARY, NULL));
}

void refresh_finish(refresh *self) {
    if (self->child > 0)
        waitpid(self->child, NULL, 0);
    self->child = 0;
}
