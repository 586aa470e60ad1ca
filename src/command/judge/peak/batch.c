// Each moment of a step has a part that grows with the batch, and the model, its state and the
// libraries besides. The growing part is largest at the peak, if that has few gradients, so scaling
// it there is safe whichever moment becomes the highest.
#include "judge/peak/batch.h"

enum {
    // The allocator cannot use all of its segments, nor what is too small for the largest block.
    USABLE_PERCENT = 94,
    LOST_BLOCK_DIVISOR = 2,
    // With more gradients than this, a larger batch would have its peak earlier in the pass.
    GRADIENT_DIVISOR = 16,
    // With less, the optimizer's temporaries may be much of what seems to grow.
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
    int64_t fixed = sum[KIND_WEIGHTS] + sum[KIND_STATE] + sum[KIND_LIBRARIES] + sum[KIND_ROUNDING];
    fixed += sum[KIND_GRADIENTS] + larger(0, smaller(one->weight_copies, sum[KIND_WEIGHTS]));
    int64_t used = 0;
    int64_t largest = 0;
    for (size_t i = 0; i < held->rows.count; i++) {
        const profile_row *row = &held->rows.items[i];
        used += row->freed_in_pass;
        const int64_t *own = split->rows[i].of;
        // Such as a data set, which is made once.
        int64_t once = one->sites.items[row->site].repeats ? 0 : own[KIND_OTHER];
        fixed += once;
        if (own[KIND_SAVED] + own[KIND_IN_FLIGHT] + own[KIND_OTHER] - once > row->bytes / 2)
            largest = larger(largest, row->bytes / row->blocks);
    }
    int64_t growing = held->told.bytes - fixed;
    int64_t room = total->total - total->outside - overhead(total);
    room = total->limit > 0 ? smaller(room, total->limit) : room;
    bool is_steady = held->told.updates > 1 && !one->failures.count && process_run_count(one) <= 1;
    if (!is_steady || room <= 0 || growing <= 0 || used < growing / 2 ||
        sum[KIND_GRADIENTS] > growing / GRADIENT_DIVISOR ||
        growing < SAVED_PER_WEIGHT * sum[KIND_WEIGHTS])
        return ABSENT;
    growing += largest / LOST_BLOCK_DIVISOR;
    double percent = 100 * ((double)room * USABLE_PERCENT / 100 - (double)fixed) / (double)growing;
    return percent < 100 || percent > MOST_PERCENT ? ABSENT : (int64_t)percent;
}
