// How much larger the batch could be on this GPU.
#pragma once

#include "judge/peak/contents.h"

// In percent of this one, or ABSENT where the evidence is poor.
int64_t batch_percent(const peak_contents *split, const gauge *total);
