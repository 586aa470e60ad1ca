// Steps of a holder's path, as journals and reports spell them.
#pragma once

#include "records/lists.h"

const char *step_kind_name(step_kind kind);

// Up to the link to cut, if there is one. What lies beyond is what is held, and not what holds it.
holder_path steps_to_cut(holder_path path, int64_t cut);

// A report has no kinds for its second paths, and the first release wrote none at all. Where `kind`
// is NULL or not known, this is the one place that goes by a step's text.
path_step step_read(const char *text, const char *kind);
