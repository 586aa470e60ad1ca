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

// A node of a graph, which stands in for the Python frames that a compiled function lacks.
typedef struct {
    const char *file;
    const char *name; // Not terminated.
    size_t length;
} graph_node;

// Until the next call, it is the innermost frame of this thread's arrays. NULL for none.
void capture_within(const graph_node *node);

bool capture_is_python_thread(void);

// See python_reader.
void capture_selves(python_self found[PYTHON_MOST_SELVES]);

// `interpreter` is any address in the interpreter's own code, where native frames stop.
python_reader *capture_start_python(const python_reader *reader, const void *interpreter);

// Waits for reads in progress. The interpreter is about to free the frames of daemon threads.
void capture_stop_python(void);
