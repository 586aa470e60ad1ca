#include "judge/findings/sweep.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/hash.h"

void sweep_add_blind_spot(sweep *all, bool unjudged, const char *format, ...) {
    char words[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    size_t known = all->blind_spot_set.count;
    if (index_map_claim(&all->blind_spot_set, hash_text(HASH_SEED + unjudged, words), known) !=
        known)
        return;
    const char *text = *ARENA_APPEND(all->kept, all->report.blind_spots) =
        arena_text(all->kept, words);
    if (unjudged)
        *ARENA_APPEND(all->kept, all->report.unjudged_because) = text;
}

bool sweep_is_running(const sweep *all, identity who, const roster_header *roster) {
    who.host = identity_host(roster->record.host);
    return all->settings.is_running(who);
}

process_ending sweep_ending_of(const sweep *all, const process *one) {
    const member *self = sweep_member(all, one);
    if (one->exited)
        return self && (self->left || self->gone) && roster_outcome(self) != STATUS_FINISHED
                   ? ENDING_FAILED
                   : ENDING_EXITED;
    return !(self && self->gone) && all->settings.is_running(process_identity(one))
               ? ENDING_NOT_YET
               : ENDING_CUT_SHORT;
}

const char *sweep_run_id(const sweep *all, process *one, int64_t number) {
    if (number > RUN_SETUP && (size_t)number <= process_run_count(one))
        return all->runs.items[process_run(one, (size_t)number)->sweep_index].id;
    return one->whole_run == NO_INDEX ? NULL : all->runs.items[one->whole_run].id;
}
