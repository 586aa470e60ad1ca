#include "earlier/replayed.h"
#include "judge/findings/holders.h"
#include "judge/findings/peaks.h"
#include "judge/findings/sections.h"
#include "judge/inventory/inventory.h"
#include "judge/replay/stacks.h"

enum { LISTED_HOLDERS = 5 };

DEFINE_ORDER(by_room_taken, report_holder,
             COMPARE(larger(b->bytes, b->pins_bytes), larger(a->bytes, a->pins_bytes)))

static void list_holders(report_failure *entry, sweep *all, process *one,
                         const memory_failure *failure) {
    inventory *table = inventory_of_holdings(one, &failure->held);
    ARRAY_EACH (subject, table->causes) {
        if (cause_site(subject)->device != entry->device)
            continue;
        report_finding held = holders_describe(all, subject, subject->bytes);
        if (subject->keeper && subject->keeper->one_pass) // It is the work, and no fault.
            held.remedies.count = 0;
        *ARENA_APPEND(all->kept, entry->holders) = (report_holder){
            held.held_by, held.bytes, held.remedies, "", held.contains, held.pins_bytes};
    }
    ARRAY_SORT(entry->holders, by_room_taken);
}

static report_failure describe(sweep *all, process *one, const memory_failure *failure) {
    report_failure entry = failure->entry;
    entry.run = sweep_run_id(all, one, (int64_t)failure->run);
    // A process that is a single run, or has none, has no set-up.
    if (process_run_count(one) <= (one->whole_run != NO_INDEX)) {
        entry.this_run_bytes += entry.setup_bytes;
        entry.setup_bytes = 0;
    }
    entry.smi = gauge_smi_number(all, process_gauge(one, MEMORY_DEVICE, entry.device));
    int64_t limit = process_gauge(one, MEMORY_DEVICE, entry.device)->limit;
    entry.limit_bytes = limit > 0 && limit < entry.capacity_bytes ? limit : ABSENT;
    if (failure->site != NO_INDEX) {
        entry.allocated_at = stacks_split(one, failure->site)->allocated_at;
        entry.framework = stacks_framework(one, failure->site);
    }
    if (!earlier_list_holders(&entry, failure, all->kept))
        list_holders(&entry, all, one, failure);
    entry.holders.count = (size_t)smaller((int64_t)entry.holders.count, LISTED_HOLDERS);
    entry.in_use = peaks_describe_failure(all, one, failure);
    return entry;
}

void out_of_memory_list(sweep *all) {
    ARRAY_EACH (one, all->processes)
        ARRAY_EACH (failure, (*one)->failures)
            *ARENA_APPEND(all->kept, all->report.out_of_memory) = describe(all, *one, failure);
    ARRAY_SORT_BY(all->report.out_of_memory, time_us, 1);
}
