// Recognises the workspaces that PyTorch keeps for cuBLAS, by the function that asks for them.
#pragma once

#include "stack/native.h"

bool workspace_is_on(const native_stack *stack);

// For a tensor that has no native stack. It unwinds only for sizes that a workspace could have.
bool workspace_is_asking(uint64_t size);
