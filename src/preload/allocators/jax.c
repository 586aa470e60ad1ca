#include "allocators/jax.h"

#include <stdatomic.h>
#include <strings.h>

#include "allocators/allocator.h"
#include "base/environment.h"
#include "support/blind_spots.h"

static atomic_bool agent_takes_census;
static atomic_bool arena_is_off;

void jax_note_census(void) {
    agent_takes_census = true;
}

bool jax_arena_is_off(void) {
    return arena_is_off;
}

static memory_role role_of(const block_request *request) {
    if (!request->is_direct)
        return ROLE_BLOCK;
    if (request->memory != MEMORY_DEVICE) // Staging buffers, which are pooled under every setting.
        return ROLE_RESERVE;
    const char *setting = environment_get("XLA_PYTHON_CLIENT_ALLOCATOR");
    if (request->is_stream_ordered || (setting && strcasecmp(setting, "platform") == 0)) {
        arena_is_off = true;
        return ROLE_BLOCK;
    }
    if (!agent_takes_census)
        blind_spot(UNJUDGED, "JAX keeps its arrays in an arena that gpuleak cannot see into. Set "
                             "XLA_PYTHON_CLIENT_ALLOCATOR=platform to have each one watched.");
    return ROLE_RESERVE;
}

const allocator jax_allocator = {"JAX", {"xla_cuda_plugin", "xla_extension"}, role_of};
