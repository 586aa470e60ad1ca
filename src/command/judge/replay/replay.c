#include "judge/replay/replay.h"

#include <stdlib.h>

#include "earlier/replayed.h"
#include "judge/replay/devices.h"
#include "judge/replay/host_memory.h"
#include "judge/replay/levels.h"
#include "judge/replay/profiles.h"
#include "judge/replay/run_memory.h"
#include "judge/replay/searches.h"

// Makes it, if no record has named it yet. NULL if there can be no such gauge.
static gauge *gauge_at(process *one, memory_kind memory, int64_t device) {
    if (memory == MEMORY_KINDS || device < 0 || device >= MOST_DEVICES)
        return NULL;
    while (one->gauges.count <= gauge_index(memory, (int)device))
        (void)ARENA_APPEND(one->kept, one->gauges);
    return process_gauge(one, memory, device);
}

static void set_rank(process *one, int64_t rank, int64_t ranks) {
    one->rank = ranks > 1 && rank >= 0 && rank <= INT32_MAX ? (int)rank : -1;
}

process *replay_new_process(const process_record *header, const judge_settings *settings,
                            arena *kept) {
    process *one = arena_new(kept, 1, sizeof *one);
    *one = (process){*header, settings, kept, .problem = ""};
    one->frame_by_id.owner = one->site_by_id.owner = kept;
    one->holder_by_key.owner = one->group_by_key.owner = kept;
    set_rank(one, *header->rank ? strtol(header->rank, NULL, 10) : -1,
             strtol(header->ranks, NULL, 10));
    run_memory_start(one);
    return one;
}

// The value of an enumeration that has this name, or else `count`.
#define NAMED(text, name_of, count)                                  \
    __extension__({                                                  \
        int value = 0;                                               \
        while (value < (count) && strcmp(text, name_of(value)) != 0) \
            value++;                                                 \
        value;                                                       \
    })

static memory_kind memory_named(const char *name) {
    return NAMED(name, memory_name, MEMORY_KINDS);
}

static bool can_own_memory(const process *one, int64_t number) {
    return number == RUN_UNKNOWN || (number >= 0 && (size_t)number < one->runs.count);
}

// NULL unless the run has begun.
static run_history *begun_run(process *one, int64_t number) {
    return number > 0 && (size_t)number <= process_run_count(one) ? &one->runs.items[number] : NULL;
}

static bool on_frame(process *one, const frame_record *frame) {
    if (index_map_claim(&one->frame_by_id, (uint64_t)frame->id, one->frames.count) !=
        one->frames.count)
        return false;
    ARENA_APPEND(one->kept, one->frames)->record = *frame;
    return true;
}

static bool on_site(process *one, const site_record *told) {
    alloc_site site = {.id = told->id,
                       .memory = memory_named(told->memory),
                       .role = NAMED(told->role, role_name, ROLE_COUNT),
                       .origin = NAMED(told->origin, origin_name, ORIGIN_COUNT) % ORIGIN_COUNT,
                       .device = (int)told->device,
                       .may_pile_up = told->may_pile_up,
                       .last_holders = {NO_INDEX, NO_INDEX}};
    if (site.role == ROLE_COUNT || !gauge_at(one, site.memory, told->device) ||
        index_map_claim(&one->site_by_id, (uint64_t)told->id, one->sites.count) != one->sites.count)
        return false;
    ARRAY_EACH (id, told->frames) {
        size_t place = index_map_find(&one->frame_by_id, (uint64_t)*id);
        if (place != NO_INDEX)
            *ARENA_APPEND(one->kept, site.frames) = place;
    }
    size_t index = one->sites.count;
    *ARENA_APPEND(one->kept, one->sites) = site;
    one->sites.items[index].part = devices_part_of(one, index);
    if (role_is(site.role, CUDA_OBJECT))
        *ARENA_APPEND(one->kept, site_gauge(one, index)->object_sites) = index;
    return site.frames.count == told->frames.count;
}

static bool on_seen(process *one, const seen_record *seen) {
    memory_kind memory = memory_named(seen->memory);
    return memory < MEMORY_KINDS && (one->seen[memory] = true);
}

static bool on_changes(process *one, const changes_record *changes) {
    EACH_ROW (row, changes->values, 4) {
        size_t site = process_site_index(one, row[1]);
        if (site == NO_INDEX || !can_own_memory(one, row[0]))
            return false;
        levels_change(one, site, row[2], row[3]);
        run_memory_change(one, (size_t)row[0], site, row[2], row[3]);
    }
    return changes->values.count % 4 == 0;
}

static bool on_progress(process *one, const progress_record *news) {
    ARRAY_EACH (id, news->repeating) {
        if (process_site_index(one, *id) == NO_INDEX)
            return false;
        one->sites.items[process_site_index(one, *id)].repeats = true;
    }
    EACH_ROW (row, news->enlarged, 2) {
        size_t site = process_site_index(one, row[0]);
        if (site == NO_INDEX)
            return false;
        *ARENA_APPEND(one->kept, one->sites.items[site].sizes) =
            (trend_point){gauge_latest(site_gauge(one, site)).time_us, row[1]};
    }
    return true;
}

static bool on_checkpoint(process *one, const checkpoint_record *told) {
    gauge *total = gauge_at(one, memory_named(told->memory), told->device);
    if (!total || !levels_add_checkpoint(one, total, told))
        return false;
    earlier_add_host_sample(one, told);
    return true;
}

static bool on_peak(process *one, const peak_record *told) {
    gauge *total = gauge_at(one, memory_named(told->memory), told->device);
    return total && profiles_add_rows(one, total, told);
}

static bool on_begin(process *one, const begin_record *begin) {
    if (begin->run != (int64_t)process_run_count(one) + 1)
        return false;
    run_memory_begin_run(one, begin->time_us);
    begun_run(one, begin->run)->steps_before = larger(begin->updates, 0);
    return true;
}

static bool on_label(process *one, const label_record *label) {
    run_history *past = begun_run(one, label->run);
    return past && (past->label = arena_copy(one->kept, label, 1, sizeof *label));
}

static bool on_carry(process *one, const carry_record *carry) {
    run_history *past = begun_run(one, carry->run);
    if (past)
        run_memory_carry(one, past);
    return past;
}

static bool on_end(process *one, const end_record *end) {
    run_history *ended = begun_run(one, end->run);
    if (!ended || ended->ended)
        return false;
    ended->failed = strcmp(end->status, "failed") == 0;
    ended->cpu_peak = end->cpu_peak;
    for (size_t device = 0; device < end->device_peaks.count && device < MOST_DEVICES; device++) {
        ended->device_peak += end->device_peaks.items[device];
        gauge_at(one, MEMORY_DEVICE, (int64_t)device)->latest_peak =
            end->device_peaks.items[device];
    }
    run_memory_end_run(one, (size_t)end->run, end->soft);
    devices_end_run(one);
    return true;
}

static bool on_search(process *one, const search_record *search) {
    searches_end(one);
    one->search = *search;
    one->found.time_us = one->latest_us;
    if (!search->in_mid_run)
        run_memory_begin_search(one);
    return true;
}

static bool on_holder(process *one, const holder_record *told) {
    size_t keeper = searches_describe_holder(one, told);
    EACH_ROW (row, told->shares, 3) {
        if (!can_own_memory(one, row[0]))
            return false;
        // Another thread may have allocated from a new site after the snapshot.
        share part = {process_site_index(one, row[1]), keeper, .bytes = row[2]};
        if (part.site == NO_INDEX || part.bytes <= 0)
            continue;
        if (!one->search.in_mid_run)
            run_memory_add_share(one, (size_t)row[0], part);
        part.carried_as_garbage = told->garbage && process_run(one, (size_t)row[0])->ended;
        searches_add_found(one, part);
    }
    return told->shares.count % 3 == 0;
}

static bool on_veto(process *one, const veto_record *veto) {
    ARRAY_EACH (known, one->holders)
        if (known->garbage == veto->garbage && strcmp(known->key, veto->key) == 0)
            known->remedies = veto->remedies;
    return true;
}

// These holders are kept apart from those that are judged.
static bool on_held(process *one, const held_record *held) {
    ARRAY_EACH (told, held->holders) {
        EACH_ROW (row, told->shares, 3)
            if (process_site_index(one, row[1]) != NO_INDEX && row[2] > 0)
                *ARENA_APPEND(one->kept, one->arriving.shares) =
                    (share){process_site_index(one, row[1]), one->holders.count, .bytes = row[2]};
        *ARENA_APPEND(one->kept, one->holders) = *told;
        one->holders.items[one->holders.count - 1].shares = (integer_list){0};
    }
    return true;
}

static bool on_answer(process *one, const answer_record *told) {
    searches_end(one);
    searches_add_answer(one, told->searched ? searches_take_arrived(one, told->time_us)
                                            : searches_estimate(one, told->time_us));
    one->arriving.shares.count = 0;
    one->problem = told->problem;
    return true;
}

static bool on_gpu(process *one, const record *entry, int64_t number) {
    gauge *device = gauge_at(one, MEMORY_DEVICE, number);
    if (device)
        devices_note(one, device, entry);
    return device;
}

static bool on_largest_holders(process *one, const largest_holders_record *largest) {
    if (one->failures.count == 0)
        return false;
    memory_failure *failure = &one->failures.items[one->failures.count - 1];
    failure->held = searches_take_arrived(one, failure->entry.time_us);
    failure->listed = largest->holders;
    return true;
}

static bool on_rank(process *one, const rank_record *told) {
    set_rank(one, told->rank, told->ranks);
    one->header.job = told->job;
    return true;
}

bool replay_record(process *one, const record *entry) {
    // Daemon threads may still be writing as the interpreter shuts down.
    switch (one->exited ? RECORD_TYPES : entry->type) {
#define HANDLE(name)         \
    case record_type_##name: \
        return on_##name(one, &entry->name)
        HANDLE(frame);
        HANDLE(site);
        HANDLE(seen);
        HANDLE(changes);
        HANDLE(progress);
        HANDLE(checkpoint);
        HANDLE(peak);
        HANDLE(begin);
        HANDLE(label);
        HANDLE(carry);
        HANDLE(end);
        HANDLE(search);
        HANDLE(holder);
        HANDLE(veto);
        HANDLE(held);
        HANDLE(answer);
        HANDLE(largest_holders);
        HANDLE(rank);
    case record_type_device:
        return on_gpu(one, entry, entry->device.device);
    case record_type_books:
        return on_gpu(one, entry, entry->books.device);
    case record_type_caches:
        return on_gpu(one, entry, entry->caches.device);
    case record_type_limit:
        return on_gpu(one, entry, entry->limit.device);
    case record_type_out_of_memory:
        return can_own_memory(one, entry->out_of_memory.run) &&
               on_gpu(one, entry, entry->out_of_memory.device);
    case record_type_kinds:
    case record_type_rounding:
    case record_type_variable:
    case record_type_module:
    case record_type_savings:
    case record_type_saving:
        return profiles_note(one, entry);
    case record_type_host:
    case record_type_host_split:
    case record_type_host_search:
        return host_memory_take(one, entry);
    case record_type_question:
        one->heard_us = entry->question.time_us;
        return true;
    case record_type_exit:
        run_memory_exit(one);
        return one->exited = true;
    default:
        return true;
    }
}

void replay_finish(process *one) {
    searches_end(one);
    run_memory_finish(one);
}
