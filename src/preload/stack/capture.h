// Turns the calling thread's stack into a site.
#pragma once

#include "agent_interface.h"
#include "ledger/sites.h"

// These return the site's ID, or zero when there is no memory. `borrowed` is a site whose frames
// continue this stack, or zero.
uint32_t capture_site(site_kind kind, uint64_t size, uint32_t borrowed);

// A driver's block, asked for as ROLE_BLOCK or ROLE_STREAM_BLOCK, gets the role that its stack
// shows.
uint32_t capture_site_with_native(site_kind kind, uint32_t borrowed);

// A site of the same kind, whose stack goes on to the native code at `address`.
uint32_t capture_continue(uint32_t outer, const void *address);

bool capture_is_python_thread(void);

// See python_reader.
void capture_selves(python_self found[PYTHON_MOST_SELVES]);

// `interpreter` is any address in the interpreter's own code, where native frames stop.
python_reader *capture_start_python(const python_reader *reader, const void *interpreter);

// Waits for reads in progress. The interpreter is about to free the frames of daemon threads.
void capture_stop_python(void);
