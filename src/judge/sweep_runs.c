#include "judge/sweep_runs.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "judge/stacks.h"

static int by_start(const void *a, const void *b) {
    int64_t first = ((const sweep_run *)a)->started_us;
    int64_t second = ((const sweep_run *)b)->started_us;
    return (first > second) - (first < second);
}

static int by_process_start(const void *a, const void *b) {
    int64_t first = json_integer((*(process *const *)a)->header, "time_us", 0);
    int64_t second = json_integer((*(process *const *)b)->header, "time_us", 0);
    return (first > second) - (first < second);
}

// Returns how often the key has been counted, this time included.
static size_t count_use(index_map *seen, index_list *counts, uint64_t key) {
    size_t index = index_map_claim(seen, key, counts->count);
    if (index == counts->count)
        (void)ARRAY_APPEND(*counts);
    return ++counts->items[index];
}

// Ranks go through their runs in step, so a rank's Nth run is every rank's. A job's name may be
// used again, by a restart or the next launch: the second process of a rank joins the second ones.
static void gather(sweep *all) {
    index_map launches = {0};
    index_list launch_counts = {0};
    index_map by_key = {0};
    if (all->processes.count > 0)
        qsort(all->processes.items, all->processes.count, sizeof(process *), by_process_start);
    ARRAY_EACH (entry, all->processes) {
        process *one = *entry;
        uint64_t team = hash_word(HASH_SEED, (uint64_t)(entry - all->processes.items));
        if (one->rank >= 0 && process_run_count(one) > 0) {
            uint64_t job = hash_text(HASH_SEED, json_text(one->header, "job"));
            team = hash_word(
                job, count_use(&launches, &launch_counts, hash_word(job, (uint64_t)one->rank)));
        }
        for (size_t number = 1; number <= process_run_count(one); number++) {
            size_t index = index_map_claim(&by_key, hash_word(team, number), all->runs.count);
            if (index == all->runs.count)
                ARRAY_APPEND(all->runs)->started_us = process_run(one, number)->started_us;
            *ARRAY_APPEND(all->runs.items[index].parts) = (run_part){one, number};
        }
    }
    if (all->runs.count > 0)
        qsort(all->runs.items, all->runs.count, sizeof(sweep_run), by_start);
    index_map_free(&launches);
    index_map_free(&by_key);
    free(launch_counts.items);
}

// Often only rank 0 talks to the sweep tool.
static const cJSON *best_label(const sweep_run *merged) {
    const cJSON *best = NULL;
    ARRAY_EACH (part, merged->parts) {
        const cJSON *label = process_run(part->owner, part->run)->label;
        if (!best || (!*json_text(best, "id") && *json_text(label, "id")))
            best = label;
    }
    return best;
}

static const char *status_of(const sweep *all, const sweep_run *merged) {
    enum { FINISHED, FAILED, KILLED, RUNNING } worst = FINISHED;
    ARRAY_EACH (part, merged->parts) {
        const run_history *past = process_run(part->owner, part->run);
        __typeof__(worst) status = past->failed ? FAILED : FINISHED;
        if (!past->ended)
            status = process_is_running(all, part->owner) ? RUNNING : KILLED;
        worst = status > worst ? status : worst;
    }
    return (const char *[]){"finished", "failed", "killed", "running"}[worst];
}

static int most_bytes_first(const void *a, const void *b) {
    int64_t first = ((const survivor *)a)->bytes;
    int64_t second = ((const survivor *)b)->bytes;
    return (first < second) - (first > second);
}

static void add_survivors(cJSON *list, const sweep *all, process *one, run_history *past) {
    if (past->outlived.count > 1)
        qsort(past->outlived.items, past->outlived.count, sizeof(survivor), most_bytes_first);
    ARRAY_EACH (left, past->outlived) {
        cJSON *entry = cJSON_CreateObject();
        json_set_integer(entry, "count", left->count);
        json_set_integer(entry, "bytes", left->bytes);
        json_set_text(entry, "memory", memory_name(one->sites.items[left->site].memory));
        stacks_add_allocated_at(entry, all, one, left->site);
        cJSON_AddItemToArray(list, entry);
    }
}

static void add_memory(cJSON *entry, const sweep *all, const sweep_run *merged) {
    int64_t peak = 0;
    int64_t carried = 0;
    int64_t reserve = 0;
    cJSON *outlived = cJSON_CreateArray();
    ARRAY_EACH (part, merged->parts) {
        run_history *past = process_run(part->owner, part->run);
        peak += all->used_gpu ? past->device_peak : past->cpu_peak;
        for (memory_kind memory = 0; memory < MEMORY_KINDS; memory++) {
            carried += sweep_counts(all, memory) ? past->carried[memory] : 0;
            reserve += past->reserve[memory];
        }
        add_survivors(outlived, all, part->owner, past);
    }
    json_set_integer(entry, "peak_bytes", larger(peak, carried));
    json_set_integer(entry, "carried_bytes", larger(carried, 0));
    json_set_integer(entry, "reserve_bytes", larger(reserve, 0));
    json_set(entry, "outlived", outlived);
}

static cJSON *object_in(const cJSON *label, const char *key) {
    const cJSON *value = json_get(label, key);
    return cJSON_IsObject(value) ? cJSON_Duplicate(value, true) : cJSON_CreateObject();
}

static cJSON *describe(const sweep *all, sweep_run *merged, const char *id, const cJSON *label) {
    cJSON *entry = cJSON_CreateObject();
    json_set_text(entry, "id", id);
    merged->id = json_text(entry, "id");
    char *numbered = memory_format("run %zu", (size_t)(merged - all->runs.items) + 1);
    const char *name = json_text(label, "name");
    json_set_text(entry, "name", *name ? name : *json_text(label, "id") ? id : numbered);
    free(numbered);
    json_set_text(entry, "status", status_of(all, merged));
    json_set_text(entry, "tool", json_text(label, "tool"));
    json_set(entry, "inferred", cJSON_CreateBool(json_flag(label, "inferred")));
    json_set(entry, "params", object_in(label, "params"));
    json_set(entry, "labels", object_in(label, "labels"));
    add_memory(entry, all, merged);
    return entry;
}

cJSON *sweep_runs_list(sweep *all) {
    gather(all);
    cJSON *list = cJSON_CreateArray();
    index_map ids = {0};
    index_list id_counts = {0};
    ARRAY_EACH (merged, all->runs) {
        size_t index = (size_t)(merged - all->runs.items);
        ARRAY_EACH (part, merged->parts)
            process_run(part->owner, part->run)->sweep_index = index;
        const cJSON *label = best_label(merged);
        char *wanted = *json_text(label, "id") ? memory_copy_text(json_text(label, "id"))
                                               : memory_format("%zu", index + 1);
        size_t uses = count_use(&ids, &id_counts, hash_text(HASH_SEED, wanted));
        char *id = uses == 1 ? memory_copy_text(wanted) : memory_format("%s#%zu", wanted, uses);
        cJSON_AddItemToArray(list, describe(all, merged, id, label));
        free(wanted);
        free(id);
    }
    index_map_free(&ids);
    free(id_counts.items);
    return list;
}
