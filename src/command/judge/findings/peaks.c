#include "judge/findings/peaks.h"

#include "base/hash.h"
#include "earlier/replayed.h"
#include "judge/findings/over_time.h"
#include "judge/peak/batch.h"
#include "judge/peak/savings.h"
#include "judge/replay/stacks.h"

// A step is counted from the process's start. A run that another has followed takes no more.
static int64_t step_of_run(process *one, int64_t run, int64_t step) {
    int64_t runs = (int64_t)process_run_count(one);
    if (run < 1 || run > runs)
        return step;
    int64_t next = run < runs ? process_run(one, run + 1)->steps_before : 0;
    return (next > 0 ? smaller(step, next) : step) - process_run(one, run)->steps_before;
}

static report_peak describe(sweep *all, const gauge *total, const peak_contents *split,
                            saving_list savings) {
    process *one = split->owner;
    const peak_record *told = &split->held->told;
    int64_t device = total - one->gauges.items - MEMORY_DEVICE;
    int64_t steps = larger(told->updates, gauge_latest(total).clocks[ON_STEPS]);
    // After its last step, a job that has ended takes no other.
    int64_t step = one->exited && !told->failed ? smaller(told->step, steps) : told->step;
    step = step_of_run(one, told->run, step);
    report_peak peak = {
        .memory = device < 0 ? MEMORY_CPU : MEMORY_DEVICE,
        .device = larger(device, ABSENT),
        .smi = gauge_smi_number(all, total),
        .pid = one->header.pid,
        .rank = larger(one->rank, ABSENT),
        .run = sweep_run_id(all, one, told->run),
        .step = steps > 0 && step > 0 ? step : ABSENT,
        .at_ms = told->time_us ? larger(0, told->time_us - all->started_us) / 1000 : ABSENT,
        .bytes = told->bytes,
        .capacity_bytes =
            device >= 0 && gauge_capacity(one, total) > 0 ? gauge_capacity(one, total) : ABSENT,
        .sampled = told->sampled,
        .batch_percent = ABSENT,
        .baseline_bytes = ABSENT,
    };
    if (split->held->site != NO_INDEX) {
        const alloc_site *place = stacks_split(one, split->held->site);
        peak.at = (frame_list){place->allocated_inside.items,
                               place->allocated_inside.count + place->allocated_at.count};
    }
    contents_list(&peak, split);
    savings_list(&peak, split, savings, &all->report);
    return peak;
}

report_peak peaks_describe_failure(sweep *all, process *one, const memory_failure *failure) {
    if (failure->in_use.told.bytes <= 0)
        return (report_peak){0};
    peak_contents split =
        contents_split(one, &failure->in_use, failure->held.bytes ? &failure->held : NULL);
    return describe(all, process_gauge(one, MEMORY_DEVICE, failure->entry.device), &split,
                    failure->savings);
}

typedef struct {
    process *owner;
    const gauge *total;
    profile held;
} candidate;

// Processes may number one GPU differently, so it is known by its UUID where it has one.
static uint64_t place_of(const process *one, const gauge *total) {
    uint64_t host = hash_text(HASH_SEED, total == one->gauges.items ? "" : one->header.host);
    return total->uuid && *total->uuid ? hash_text(host, total->uuid)
                                       : hash_word(host, (uint64_t)(total - one->gauges.items));
}

void peaks_list(sweep *all) {
    SCOPED ARRAY(candidate) highest = {0};
    SCOPED index_map by_place = {0};
    ARRAY_EACH (one, all->processes)
        ARRAY_EACH (total, (*one)->gauges) {
            ptrdiff_t index = total - (*one)->gauges.items;
            candidate next = {*one, total,
                              total->peak.told.bytes > 0 ? total->peak : earlier_peak(*one, total)};
            if (next.held.told.bytes <= 0 ||
                (all->used_gpu ? index < MEMORY_DEVICE : index != MEMORY_CPU))
                continue;
            size_t known = index_map_claim(&by_place, place_of(*one, total), highest.count);
            if (known >= highest.count)
                *ARRAY_APPEND(highest) = next;
            else if (next.held.told.bytes > highest.items[known].held.told.bytes)
                highest.items[known] = next;
        }
    bool is_leaking = false;
    ARRAY_EACH (finding, all->report.findings)
        is_leaking |= finding->verdict != VERDICT_KEPT;
    ARRAY_EACH (each, highest) {
        peak_contents split = contents_split(each->owner, &each->held, NULL);
        report_peak peak = describe(all, each->total, &split, each->owner->savings);
        peak.over_time = over_time_of_peaks(all, each->total, &peak);
        if (peak.memory == MEMORY_DEVICE && !is_leaking)
            peak.batch_percent = batch_percent(&split, each->total);
        *ARENA_APPEND(all->kept, all->report.peaks) = peak;
    }
    ARRAY_SORT_BY(all->report.peaks, bytes, -1);
}
