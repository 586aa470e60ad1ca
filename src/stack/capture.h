// Turns the calling thread's stack into a site.
#pragma once

#include "ledger/sites.h"
#include "stack/python.h"

// A driver's block, asked for as ROLE_BLOCK or ROLE_STREAM_BLOCK, gets the role that its stack
// shows. `borrowed` is a site whose frames continue this stack, or zero. NULL when there is no
// memory.
const site *capture_site(site_kind kind, bool with_native, uint32_t borrowed);

// `interpreter` is any address in the interpreter's own code, where native frames stop.
void capture_start_python(const python_reader *reader, const void *interpreter);

// Waits for reads in progress. The interpreter is about to free the frames of daemon threads.
void capture_stop_python(void);
