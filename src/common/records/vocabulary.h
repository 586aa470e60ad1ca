// Every record of journals and rosters, once, for their writers and their reader. Each row of
// RECORDS becomes a struct NAME_record. docs/formats.md says what the fields mean.
#pragma once

#include <stdbool.h>

#include "records/lists.h"

// clang-format off
#define RECORDS(R, F) \
    R(process, F(integer, format) F(flag, roster) F(text, sweep) F(integer, time_us) F(text, host) \
               F(integer, pid) F(integer, start_ticks) F(text, command) F(flag, python) \
               F(optional, tolerance) F(text, run_function) F(flag, in_process_run) F(text, rank) \
               F(text, ranks) F(text, job) F(text, port) F(text, first) F(flag, run_per_process) \
               F(flag, of_host) F(integer, host_memory)) \
    R(blind_spot, F(flag, unjudged) F(text, text)) \
    /* In a journal, by the library. */ \
    R(seen, F(text, memory)) \
    R(frame, F(integer, id) F(text, file) F(text, function) F(integer, line) F(text, module) \
             F(text, build_id) F(integer, offset)) \
    R(site, F(integer, id) F(text, memory) F(text, role) F(integer, device) F(integers, frames) \
            F(text, origin) F(flag, may_pile_up)) \
    R(changes, F(integers, values)) \
    R(progress, F(integers, repeating) F(integers, enlarged)) \
    R(checkpoint, F(text, memory) F(integer, device) F(integer, time_us) F(integer, work) \
                  F(integer, steps) F(integer, passes) F(integer, floor) F(integer, peak) \
                  F(integer, replays) F(flag, repeats) F(integer, anonymous) F(optional, updates) \
                  F(integer, site) F(integer, size) F(integers, busy)) \
    R(peak, F(text, memory) F(integer, device) F(flag, failed) F(integer, bytes) \
            F(integer, time_us) F(integer, site) F(integer, run) F(integer, step) \
            F(integer, updates) F(integer, after_pass) F(flag, sampled) F(integers, rows)) \
    R(begin, F(integer, run) F(integer, time_us) F(integer, updates)) \
    R(carry, F(integer, run)) \
    R(end, F(integer, run) F(text, status) F(flag, soft) F(integer, cpu_peak) \
           F(integers, device_peaks)) \
    R(device, F(integer, device) F(integer, total) F(integer, free) F(text, uuid)) \
    R(out_of_memory, F(integer, device) F(integer, total) F(integer, free) F(integer, time_us) \
                     F(integer, run) F(integer, requested) F(integer, site) \
                     F(flag, expandable) F(text, alloc_conf) F(text, cuda_alloc_conf)) \
    R(books, F(integer, device) F(integer, time_us) F(optional, driver) F(integer, accounted) \
             F(text, uuid) F(integer, rounding) F(integer, in_pools) F(integer, sites) \
             F(flag, asked) F(integer, device_used)) \
    R(limit, F(integer, device) F(integer, bytes)) \
    R(question, F(integer, time_us)) \
    R(answer, F(integer, time_us) F(flag, searched) F(text, problem)) \
    R(exit, F(integer, time_us)) \
    /* In a journal, by the agent. */ \
    R(label, F(integer, run) F(text, tool) F(text, id) F(text, name) F(pairs, params) \
             F(pairs, labels) F(flag, inferred) F(flag, in_run_function) F(text, team)) \
    R(search, F(flag, of_all) F(flag, in_mid_run)) \
    R(holder, F(text, key) F(integer, bytes) F(integers, shares) F(flag, unexplained) \
              F(flag, garbage) F(flag, exception) F(flag, last_traceback) F(flag, cached) \
              F(path, held_by) F(texts, notes) F(optional, cut) F(paths, also_held_by) \
              F(contents, contains) F(optional, frees_bytes) F(flag, gc_helps) F(text, advice) \
              F(text, bound) F(integer, bound_bytes) F(flag, collection) F(flag, graph) \
              F(flag, model) F(flag, kv_cache) F(flag, in_call) F(flag, one_pass) \
              F(remedies, remedies) F(holders, aliases) F(text, inferred_from) \
              F(integer, pins) F(text, reads) F(flag, regrown) F(integer, wasted) \
              F(integer, items) F(integer, blocks) F(texts, types) F(integer, growth) \
              F(integer, gained) F(flag, retains) F(flag, per_weight) F(flag, afresh)) \
    R(veto, F(text, key) F(flag, garbage) F(remedies, remedies)) \
    R(largest_holders, F(holders, holders)) \
    R(held, F(holders, holders)) \
    R(kinds, F(integers, rows)) \
    R(rounding, F(integers, rows)) \
    R(variable, F(path, held_by) F(integers, sites)) \
    R(module, F(text, name) F(integers, sites)) \
    R(savings, F(flag, failed) F(integer, copies)) \
    R(saving, F(path, held_by) F(remedies, remedies) F(integer, bytes) F(integers, sites) \
              F(flag, graph)) \
    R(rank, F(integer, rank) F(integer, ranks) F(text, job)) \
    R(check, F(integer, device) F(integer, tracked) F(integer, allocated) F(text, allocator)) \
    R(caches, F(integer, device) F(integer, stranded) F(integer, plans) F(integer, most_plans)) \
    /* In a journal of host memory: by the library, and then by the agent. */ \
    R(host, F(integer, time_us) F(integer, bytes) F(integer, resident) F(integer, copied) \
            F(integer, work) F(integer, steps) F(integer, passes) F(integer, updates) \
            F(integer, sites) F(flag, with_kernels) F(integers, busy) F(optional, room) \
            F(integer, limit)) \
    R(host_split, F(integer, in_use) F(integer, taken) F(integer, tensors) \
                  F(integer, most_tensors) F(integer, mapped) F(flag, at_exit)) \
    R(host_search, F(integer, bytes) F(integer, in_malloc) F(holders, holders) F(flag, worker) \
                   F(text, longest)) \
    /* In a roster, by the process itself. */ \
    R(joined, ABOUT(F)) \
    R(run, ABOUT(F) F(text, id) F(text, params_file)) \
    R(holds, ABOUT(F) F(flag, gpu) F(integer, bytes) F(texts, ancestors)) \
    R(forks, ABOUT(F) F(flag, gpu)) \
    R(left, ABOUT(F) F(integer, exit_code) F(integer, cpu_peak) F(integer, gpu_peak)) \
    /* In a roster, by the watcher. */ \
    R(params, ABOUT(F) F(pairs, params)) \
    R(gone, ABOUT(F)) \
    R(orphan, ABOUT(F) F(texts, processes) F(text, command) F(flag, itself) F(integer, forked_in) \
              F(flag, gpu) F(integer, bytes) F(flag, measured) F(optional, device) F(flag, ended) \
              F(flag, killed)) \
    R(warned, F(integer, time_us) F(text, fingerprint)) \
    R(reported, F(integer, time_us) F(text, undecided))

// How each record about a process in a roster begins.
#define ABOUT(F) F(text, who) F(text, run) F(integer, time_us)

#define FIELD_KINDS(K) \
    K(integer, int64_t)       /* Zero if it is missing. */ \
    K(optional, int64_t)      /* Negative if it is missing. */ \
    K(flag, bool) \
    K(text, const char *)     /* NULL is not written, and what is missing is read as "". */ \
    K(integers, integer_list) \
    K(texts, text_list) \
    K(pairs, pair_list) \
    K(path, holder_path)      /* Only the agent writes this and those below. */ \
    K(paths, path_list) \
    K(contents, content_list) \
    K(remedies, remedy_list) \
    K(holders, holder_list)
// clang-format on

typedef LIST(struct holder_record) holder_list;

#define NOTHING(...)
#define FIELD_TYPE(kind, type) typedef type kind##_field;
#define FIELD_KIND(kind, type) field_kind_##kind,
#define FIELD_MEMBER(kind, name) kind##_field name;
#define RECORD_STRUCT(name, fields) \
    typedef struct name##_record {  \
        fields                      \
    } name##_record;
#define RECORD_TYPE(name, fields) record_type_##name,
#define RECORD_MEMBER(name, fields) name##_record name;

FIELD_KINDS(FIELD_TYPE)
RECORDS(RECORD_STRUCT, FIELD_MEMBER)
RECORD_STRUCT(about, ABOUT(FIELD_MEMBER))

typedef enum { FIELD_KINDS(FIELD_KIND) } field_kind;
typedef enum { RECORDS(RECORD_TYPE, NOTHING) RECORD_TYPES } record_type;

typedef struct {
    record_type type; // RECORD_TYPES for one that only a later release knows.
    union {
        about_record about;
        RECORDS(RECORD_MEMBER, NOTHING)
    };
} record;

// A pointer to a new record, as in RECORD(carry, .run = 3).
#define RECORD(name, ...) (&(record){.type = record_type_##name, .name = {__VA_ARGS__}})

typedef struct {
    const char *name; // NULL after the last.
    field_kind kind;
    size_t offset; // In the record's own struct.
} record_field;

const char *record_name(record_type type);
record_type record_type_named(const char *name);
const record_field *record_fields(record_type type);

// Whether it begins as an about_record does.
bool record_is_about_process(record_type type);
