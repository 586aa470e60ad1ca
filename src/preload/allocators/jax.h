// JAX, whose arena tells nobody what it hands out. Its adapter lists its arrays instead.
#pragma once

#include <stdbool.h>

// The agent takes that census, so the arena is no blind spot.
void jax_note_census(void);

// Whether JAX takes each array on a GPU straight from the driver, where the hooks count it.
bool jax_arena_is_off(void);
