// A graph's allocation and free nodes take effect when it is launched, and not when it is captured.
#pragma once

#include "hooks/driver.h"

bool graphs_is_capturing(CUstream stream);

// Remembers this thread's stack for when the graph is launched.
void graphs_note_captured(CUdeviceptr address);
