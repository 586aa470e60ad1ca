// PyTorch's pluggable allocator, which reports no tensor to the profiler and keeps no count.
#pragma once

#include <stdbool.h>

// Whether the hooks see each of its tensors come and go, in this release.
bool pluggable_is_hooked(void);
