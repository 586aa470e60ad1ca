// Each moment of a step has a part that grows with the batch, and at least the model, its state and
// the libraries besides. So at no moment is the growing part larger than the peak less those, and
// scaling that much is safe whichever moment becomes the highest. It is also close, if the peak is
// nearly all of one or the other.
#include "judge/peak/batch.h"

enum {
    // The allocator cannot use all of its segments.
    USABLE_PERCENT = 94,
    // Gradients at the peak may be from this pass or stay for good, so there must be few.
    GRADIENT_DIVISOR = 16,
    // Autocast's copies of the weights are saved like activations, and do not grow.
    SAVED_PER_WEIGHT = 3,
    // From far away, a small error in what grows is a large one in the batch.
    MOST_PERCENT = 1600,
};

// What the process has of the GPU beyond its segments: CUDA's code, and the libraries' handles.
static int64_t overhead(const gauge *total) {
    int64_t most = 0;
    ARRAY_EACH (entry, total->books)
        most = larger(most,
                      entry->told.driver - entry->told.accounted + entry->in_use[BOOKS_LIBRARIES]);
    return most;
}

int64_t batch_percent(const peak_contents *split, const gauge *total) {
    const int64_t *sum = split->sum.of;
    const profile *held = split->held;
    process *one = split->owner;
    int64_t fixed = sum[KIND_WEIGHTS] + sum[KIND_STATE] + sum[KIND_LIBRARIES];
    int64_t used = 0;
    int64_t unsure = sum[KIND_GRADIENTS];
    for (size_t i = 0; i < held->rows.count; i++) {
        const profile_row *row = &held->rows.items[i];
        used += row->freed_in_pass;
        // Such as a data set, which is made once.
        fixed += one->sites.items[row->site].repeats ? 0 : split->rows[i].of[KIND_OTHER];
    }
    int64_t growing = held->told.bytes - fixed;
    int64_t room = total->total - total->outside - overhead(total);
    room = total->limit > 0 ? smaller(room, total->limit) : room;
    bool is_steady = held->told.updates > 1 && !one->failures.count && process_run_count(one) <= 1;
    if (!is_steady || room <= 0 || growing <= 0 || used < growing / 2 ||
        unsure > growing / GRADIENT_DIVISOR || growing < SAVED_PER_WEIGHT * sum[KIND_WEIGHTS])
        return ABSENT;
    double percent = 100 * ((double)room * USABLE_PERCENT / 100 - (double)fixed) / (double)growing;
    return percent < 100 || percent > MOST_PERCENT ? ABSENT : (int64_t)percent;
}
