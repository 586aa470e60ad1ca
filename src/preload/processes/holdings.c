#include "processes/holdings.h"

#include "base/process.h"
#include "journal/roster_writer.h"
#include "journal/writer.h"
#include "ledger/ledger.h"
#include "runs/questions.h"
#include "runs/snapshot.h"
#include "support/per_process.h"
#include "support/settings.h"

// A note follows each growth by an eighth, so a process writes a few dozen at most.
enum { NOTABLE_SIZE = 64 << 10, GROWTH_DIVISOR = 8, MOST_ANCESTORS = 16 };

PER_PROCESS _Atomic uint64_t holdings_notable_size[MEMORY_KINDS];

static PER_PROCESS _Atomic int64_t noted_bytes; // Of the GPU, once `noted_gpu` is set.
static PER_PROCESS atomic_bool noted_gpu;
static PER_PROCESS atomic_bool introduced;
static PER_PROCESS bool ignores_cpu;

holdings holdings_now(void) {
    holdings held = {.cpu_bytes = ledger_live(MEMORY_CPU, 0), .used_gpu = ledger_has_seen_gpu()};
    for (int device = 0; device < ledger_device_count(); device++)
        held.gpu_bytes += ledger_live(MEMORY_DEVICE, device);
    return held;
}

bool holdings_matter(holdings held) {
    return held.used_gpu || settings_exceeds_tolerance(held.cpu_bytes);
}

// The first note lists the ancestors: nearest first, as far as the sweep's first process.
static void note_holdings(holds_record held, bool with_ancestors) {
    identity_text names[MOST_ANCESTORS];
    const char *texts[MOST_ANCESTORS];
    size_t count = 0;
    process_status status = {.parent = settings.pid};
    for (; with_ancestors && count < MOST_ANCESTORS && status.parent != settings.first.pid &&
           process_read_status(status.parent, &status) && status.parent > 0;
         count++) {
        names[count] = identity_format(identity_of(status.parent));
        texts[count] = names[count].text;
    }
    held.ancestors = (text_list){texts, count};
    roster_writer_note(&(record){.type = record_type_holds, .holds = held});
}

// So that a kill leaves a journal. A forked child gets none for CPU tensors alone.
static void open_journal(void) {
    if (settings.forks)
        return;
    state_lock();
    if (snapshot_take())
        journal_commit();
    state_unlock();
}

static void look_less_often(holdings held) {
    holdings_notable_size[MEMORY_CPU] = held.used_gpu ? UINT64_MAX : NOTABLE_SIZE;
    if (held.used_gpu) {
        holdings_notable_size[MEMORY_PINNED] = UINT64_MAX;
        holdings_notable_size[MEMORY_DEVICE] = NOTABLE_SIZE;
    }
}

__attribute__((noinline)) void holdings_take_stock(void) {
    holdings held = holdings_now();
    if (!holdings_matter(held) || (ignores_cpu && !held.used_gpu))
        return;
    int64_t bytes = held.used_gpu ? held.gpu_bytes : held.cpu_bytes;
    bool first_gpu_use = held.used_gpu && !noted_gpu && !atomic_exchange(&noted_gpu, true);
    if (!first_gpu_use && bytes <= noted_bytes + noted_bytes / GROWTH_DIVISOR)
        return;
    noted_bytes = bytes;
    look_less_often(held);
    bool first_note = !atomic_exchange(&introduced, true);
    if (first_note)
        open_journal();
    note_holdings((holds_record){.gpu = held.used_gpu, .bytes = bytes}, first_note);
    questions_attend();
}

void holdings_leave(int exit_code) {
    if (!roster_writer_is_known())
        return;
    // Boundaries take the peaks as they pass, so these are the peaks outside the process's runs.
    int64_t gpu_peak = 0;
    for (int device = 0; device < ledger_device_count(); device++)
        gpu_peak += ledger_take_peak(MEMORY_DEVICE, device);
    roster_writer_note(RECORD(left, .exit_code = exit_code, .gpu_peak = gpu_peak,
                              .cpu_peak = ledger_take_peak(MEMORY_CPU, 0)));
}

void holdings_after_fork(bool inherits) {
    ignores_cpu = inherits;
    holdings_notable_size[MEMORY_CPU] = inherits ? NOTABLE_SIZE : 0;
}
