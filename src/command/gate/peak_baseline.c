// Compares each peak with the baseline's, and finds what was added to one that has grown.
#include <string.h>

#include "gate/baseline.h"
#include "report/describe.h"
#include "util/memory.h"

// A peak has changed if it differs by more than this part. Batches of other lengths, and a
// library's choice of workspace, move it a little.
enum { NOISE_DIVISOR = 20 };

// A gain under this part of the peak's own is not listed.
enum { TRIFLE_DIVISOR = 50 };

// The same GPU's. A job may have been given another, and then the highest stands in.
static const report_peak *counterpart(const report_peak *peak, const sweep_report *old) {
    const report_peak *found = NULL;
    ARRAY_EACH (other, old->peaks)
        if (other->memory == peak->memory && other->bytes > 0 &&
            (!found || (other->device == peak->device && found->device != peak->device)))
            found = other;
    return found;
}

static void compare_contents(report_peak *peak, const report_peak *old, int64_t least,
                             arena *kept) {
    LIST_RESERVE(kept, peak->added_contents, peak->contains.count);
    ARRAY_EACH (part, peak->contains) {
        int64_t gain = part->bytes;
        ARRAY_EACH (before, old->contains)
            gain -= strcmp(before->what, part->what) == 0 ? before->bytes : 0;
        if (gain > least)
            LIST_ADD(peak->added_contents) = (content){part->what, gain};
    }
    ARRAY_SORT_BY(peak->added_contents, bytes, -1);
}

// Lines move, and files are renamed. So pieces are alike by their kind and their function.
static bool are_alike(const report_piece *one, const report_piece *other) {
    const report_frame *a = describe_own_frame(one->allocated_at);
    const report_frame *b = describe_own_frame(other->allocated_at);
    return strcmp(one->what, other->what) == 0 &&
           (a && b ? strcmp(a->function, b->function) == 0 : a == b);
}

// How many pieces are like this one, and how many of those come from an earlier line.
static size_t count_alike(const report_piece *piece, const report_peak *peak, size_t *earlier) {
    const report_frame *own = describe_own_frame(piece->allocated_at);
    size_t count = 0;
    for (size_t i = 0; i < peak->pieces.count && i < STORED_PIECES; i++) {
        const report_piece *other = &peak->pieces.items[i];
        if (!are_alike(piece, other))
            continue;
        count++;
        *earlier += own && describe_own_frame(other->allocated_at)->line < own->line;
    }
    return count;
}

// When the batch doubles, one line may get the size that another had. So in a function that has as
// many pieces as before, their order must agree.
static bool may_be_same(const report_piece *piece, const report_peak *peak,
                        const report_piece *former, const report_peak *old) {
    size_t place = 0;
    size_t former_place = 0;
    return are_alike(piece, former) &&
           (count_alike(piece, peak, &place) != count_alike(former, old, &former_place) ||
            place == former_place);
}

// A piece that both peaks have, of the same size, is no part of the change. Sizes that are still
// open are left in `now` and `before`.
static void cancel_equals(const report_peak *peak, int64_t *now, const report_peak *old,
                          int64_t *before) {
    for (size_t j = 0; j < old->pieces.count && j < STORED_PIECES; j++)
        before[j] = old->pieces.items[j].bytes;
    for (size_t i = 0; i < peak->pieces.count && i < STORED_PIECES; i++)
        now[i] = peak->pieces.items[i].bytes;
    // Of pieces with one size, those under the same holder are paired first.
    for (int by_holder = 1; by_holder >= 0; by_holder--)
        for (size_t i = 0; i < STORED_PIECES; i++)
            for (size_t j = 0; now[i] && j < STORED_PIECES; j++) {
                if (now[i] != before[j] ||
                    !may_be_same(&peak->pieces.items[i], peak, &old->pieces.items[j], old))
                    continue;
                SCOPED char *holder = describe_holder(peak->pieces.items[i].held_by);
                SCOPED char *former = describe_holder(old->pieces.items[j].held_by);
                if (!by_holder || strcmp(holder, former) == 0)
                    now[i] = before[j] = 0;
            }
}

static double sum_alike(const report_piece *piece, const report_peak *peak, const int64_t *sizes) {
    double sum = 0;
    for (size_t i = 0; i < STORED_PIECES; i++)
        if (sizes[i] > 0 && are_alike(piece, &peak->pieces.items[i]))
            sum += (double)sizes[i];
    return sum;
}

static void add_gain(report_peak *peak, const report_piece *piece, int64_t gain) {
    SCOPED char *label = describe_added(piece);
    ARRAY_EACH (known, peak->added) {
        SCOPED char *other = describe_added(known);
        if (strcmp(label, other) == 0) {
            known->bytes += gain;
            return;
        }
    }
    LIST_ADD(peak->added) = *piece;
    peak->added.items[peak->added.count - 1].bytes = gain;
}

// What a function has gained is shared among its pieces that have changed, by their size.
static void compare_pieces(report_peak *peak, const report_peak *old, int64_t least, arena *kept) {
    int64_t now[STORED_PIECES] = {0};
    int64_t before[STORED_PIECES] = {0};
    cancel_equals(peak, now, old, before);
    LIST_RESERVE(kept, peak->added, STORED_PIECES);
    for (size_t i = 0; i < STORED_PIECES; i++) {
        if (now[i] <= 0)
            continue;
        const report_piece *piece = &peak->pieces.items[i];
        double share = 1 - sum_alike(piece, old, before) / sum_alike(piece, peak, now);
        if (share > 0)
            add_gain(peak, piece, (int64_t)((double)now[i] * share + 0.5));
    }
    ARRAY_SORT_BY(peak->added, bytes, -1);
    while (peak->added.count && peak->added.items[peak->added.count - 1].bytes <= least)
        peak->added.count--;
}

static bool exceeds(const report_peak *one, const report_peak *other, int64_t tolerance) {
    int64_t rise = one->bytes - other->bytes;
    return rise > other->bytes / NOISE_DIVISOR && rise >= tolerance;
}

void baseline_compare_peaks(sweep_report *report, const sweep_report *baseline, arena *kept) {
    ARRAY_EACH (peak, report->peaks) {
        const report_peak *old = counterpart(peak, baseline);
        peak->baseline_bytes = old ? old->bytes : ABSENT;
        peak->baseline_sampled = old && old->sampled;
        peak->change = !old                                          ? CHANGE_NEW
                       : exceeds(peak, old, report->tolerance_bytes) ? CHANGE_GROWN
                       : exceeds(old, peak, report->tolerance_bytes) ? CHANGE_SHRUNK
                                                                     : CHANGE_SAME;
        if (peak->change != CHANGE_GROWN)
            continue;
        int64_t least = (peak->bytes - old->bytes) / TRIFLE_DIVISOR;
        compare_contents(peak, old, least, kept);
        if (old->pieces.count)
            compare_pieces(peak, old, least, kept);
    }
}
