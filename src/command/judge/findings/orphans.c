#include "base/hash.h"
#include "judge/findings/gather.h"
#include "judge/findings/sections.h"

// The run that was open in the process, or had ended last, at this time.
static size_t run_at(process *one, int64_t time_us) {
    size_t number = one ? process_run_count(one) : 0;
    while (number > 1 && process_run(one, number)->started_us > time_us)
        number--;
    return number ? process_run(one, number)->sweep_index : NO_INDEX;
}

// An index into the sweep's runs, or NO_INDEX.
static size_t run_that_left(const sweep *all, const member *origin) {
    const member *parent =
        origin->parent == NO_INDEX ? NULL : &all->members.all.items[origin->parent];
    bool outlived_parent = parent && parent->gone && origin->orphan->itself;
    const member *owner = outlived_parent ? parent : origin;
    size_t whole = gather_run_of(all, owner);
    if (whole != NO_INDEX)
        return whole;
    process *one = sweep_place(all, owner)->journal;
    int64_t forked_in = outlived_parent ? 0 : origin->orphan->forked_in;
    if (one && forked_in > 0 && (size_t)forked_in <= process_run_count(one))
        return process_run(one, (size_t)forked_in)->sweep_index;
    return run_at(one, outlived_parent ? origin->joined_us : INT64_MAX);
}

// Of the script if there is one, else of the program: arguments differ from run to run.
static uint64_t hash_program(uint64_t hash, const char *command) {
    SCOPED char *words = memory_copy_text(command);
    char *rest = words;
    const char *program = strsep(&rest, " ");
    for (const char *word; (word = strsep(&rest, " ")) && strncmp(word, "--", 2) != 0;) {
        const char *dot = strrchr(word, '.');
        if (dot && strcmp(dot, ".py") == 0) {
            program = word;
            break;
        }
    }
    return hash_text(hash, basename(program));
}

static void add_processes(report_finding *finding, sweep *all, const member *origin) {
    const orphan_record *told = origin->orphan;
    report_process *about = &finding->process;
    ARRAY_EACH (name, told->processes) {
        identity who = identity_parse(*name);
        *ARENA_APPEND(all->kept, about->pids) = who.pid;
        if (who.pid && !told->ended && sweep_is_running(all, who, origin->roster))
            *ARENA_APPEND(all->kept, about->running) = who.pid;
    }
    about->host = origin->roster->record.host;
    about->command = told->command;
    about->ended = about->running.count == 0;
    about->killed = told->killed;
    about->inherited = !told->itself;
}

static void add_run_and_rank(report_finding *finding, sweep *all, const member *origin) {
    const process *one = sweep_place(all, origin)->journal;
    if (one && one->rank >= 0)
        *ARENA_APPEND(all->kept, finding->ranks) = one->rank;
    size_t index = run_that_left(all, origin);
    if (index == NO_INDEX)
        return;
    finding->runs = (text_list){&all->runs.items[index].id, 1};
    *ARENA_APPEND(all->kept, finding->timeline) = (report_point){(int64_t)index, finding->bytes};
}

static report_finding describe(sweep *all, const member *origin) {
    const orphan_record *told = origin->orphan;
    memory_kind memory = told->gpu ? MEMORY_DEVICE : MEMORY_CPU;
    report_finding finding = {
        FINDING_WITHOUT_FIGURES,
        .verdict = VERDICT_ORPHAN,
        .fingerprint = hash_program(hash_text(hash_text(HASH_SEED, "orphan"), memory_name(memory)),
                                    told->command),
        .memory = memory,
        .device = larger(told->device, ABSENT),
        .bytes = larger(told->bytes, 0),
        .bytes_per_run = larger(told->bytes, 0),
        .holder = HOLDER_PROCESS,
    };
    *ARENA_APPEND(all->kept, finding.held_by) = (path_step){"native", STEP_NATIVE};
    *ARENA_APPEND(all->kept, finding.held_by) =
        (path_step){arena_format(all->kept, "process %s", told->command), STEP_UNNAMED};
    add_processes(&finding, all, origin);
    add_run_and_rank(&finding, all, origin);
    return finding;
}

void orphans_add(sweep *all) {
    ARRAY_EACH (origin, all->members.all) {
        if (!origin->orphan)
            continue;
        *ARENA_APPEND(all->kept, all->report.findings) = describe(all, origin);
        if (origin->orphan->gpu && !origin->orphan->measured)
            sweep_add_blind_spot(all, false,
                                 "NVML did not list an orphan's memory under its pid, so its size "
                                 "is an estimate. Compare nvidia-smi before and after ending it.");
    }
}
