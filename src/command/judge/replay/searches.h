// What the searches for holders found, and so who holds a site's memory at any other time.
#pragma once

#include "judge/replay/process.h"

// The holder's index. Those with one key are one holder, from search to search.
size_t searches_describe_holder(process *one, const holder_record *told);

// A search's shares are gathered in `found`, and take effect at its end.
void searches_add_found(process *one, share row);
void searches_end(process *one);

// The same for `arriving`, whose shares take no part in a verdict.
holdings searches_take_arrived(process *one, int64_t time_us);

// The one rule that shares a site among its holders. Fills `parts`, which has room for one for each
// of the shares that a search `found`, with what each has of so many bytes. Holders that have since
// gone get only what is above `lasting`. Returns what the others have, which serves as that for the
// next level, so that a variable's going does not seem to empty a collection.
int64_t searches_share(const process *one, share_list found, int64_t bytes, int64_t lasting,
                       int64_t *parts);

// Who holds what is live now, going by the latest answer and else by the job's own searches.
holdings searches_estimate(const process *one, int64_t time_us);

void searches_add_answer(process *one, holdings given);
