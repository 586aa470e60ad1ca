// Brings report.json and the metrics up to date, in a child, so that the watcher stays attentive.
#pragma once

#include <sys/types.h>

#include "options/options.h"

#define WATCH_INTERVAL 0.2

// Idle when zeroed.
typedef struct {
    bool wanted;
    pid_t child;
    double started;
    double not_before;
} refresh;

// Call it at every step. It takes a bounded share of the time, however large the sweep grows.
void refresh_step(refresh *self, const options *given, bool news);

// Waits for the child, whose report must not replace a later one.
void refresh_finish(refresh *self);
