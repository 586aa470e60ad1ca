// The functions that include/gpuleak.h looks up.
#include "hooks/record.h"
#include "runs/runs.h"

EXPORTED void gpuleak_run_begin(const char *name) {
    runs_end(runs_open_here(true), false, false);
    runs_label(runs_begin(), "api", name);
}

EXPORTED void gpuleak_run_end(void) {
    runs_end(runs_open_here(false), false, false);
}
