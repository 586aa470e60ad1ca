#include "cli/judging.h"

#include "cli/symbols.h"
#include "watch/nvml.h"

// Of a process on another machine, only its journal's end can tell.
static bool is_running(identity who) {
    return who.host != identity_this_host() || identity_is_alive(who);
}

static smi_number number_gpu(const char *uuid) {
    int number = nvml_number_of(uuid);
    return (smi_number){number >= 0, number};
}

judge_settings judging_here(void) {
    return (judge_settings){.name = "",
                            .tolerance = -1,
                            .name_native_frame = symbols_name_frame,
                            .is_running = is_running,
                            .number_gpu = number_gpu};
}

static record_outcome take_record(const record *entry, void *all) {
    return judge_take_record(all, entry) ? RECORD_TAKEN : RECORD_INVALID;
}

journal_reading judging_read(const char *path, sweep *all, arena *kept) {
    return journal_read_path(path, kept, take_record, all);
}
