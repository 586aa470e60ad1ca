#include "report/json_fields.h"

// clang-format off
#define KIND_OF(value) _Generic(value, \
    int64_t: VALUE_INTEGER, bool: VALUE_FLAG, const char *: VALUE_TEXT, \
    uint64_t: VALUE_FINGERPRINT, report_alias: VALUE_FINGERPRINT, memory_kind: VALUE_MEMORY, \
    verdict: VALUE_VERDICT, run_status: VALUE_STATUS, report_result: VALUE_RESULT, \
    change_kind: VALUE_CHANGE, measure_kind: VALUE_MEASURE, report_point: VALUE_POINT, \
    holder_path: VALUE_PATH, pair_list: VALUE_PAIRS, default: VALUE_OBJECT)
_Static_assert(offsetof(report_alias, fingerprint) == 0, "An alias passes for its fingerprint");

// Each of these begins a row. Rows are in the order in which they are written.
#define OF_KIND(text, type, member, its_kind) \
    .name = (text), .kind = (its_kind), .offset = offsetof(type, member)
#define NAMED(text, type, member) OF_KIND(text, type, member, KIND_OF(((type *)0)->member))
#define NAMED_LIST(text, type, member) \
    OF_KIND(text, type, member, KIND_OF(*((type *)0)->member.items)), \
    .item_size = sizeof *((type *)0)->member.items
#define FIELD(type, member) NAMED(#member, type, member)
#define FIELD_LIST(type, member) NAMED_LIST(#member, type, member)
#define SECONDS(text, type, member) NAMED(text, type, member), .in_seconds = true
#define GROUP(text) .name = (text), .kind = VALUE_OBJECT // Of members of the same struct.

// Rows that several objects have.
#define STACK(type, member) FIELD_LIST(type, member), .fields = frame_fields
#define CONTAINS(type, member) NAMED_LIST("contains", type, member), .fields = content_fields
#define OVER_TIME(type) FIELD_LIST(type, over_time), .in_seconds = true
#define HELD_BY(type) \
    {FIELD(type, held_by)}, {OF_KIND("step_kinds", type, held_by, VALUE_STEP_KINDS)}

static bool has_version(const void *owner) {
    return *((const library_line *)owner)->version;
}

static bool has_old_size(const void *owner) {
    return ((const report_change *)owner)->kind != CHANGE_NEW;
}

static bool has_max_peak(const void *owner) {
    return ((const sweep_report *)owner)->peak_gate.has_max;
}

static bool never(const void *owner) {
    (void)owner;
    return false;
}

const json_field frame_fields[] = {
    {FIELD(report_frame, function)},
    {FIELD(report_frame, file)},
    {FIELD(report_frame, line)},
    {FIELD(report_frame, library)},
    {FIELD(report_frame, module), .presence = IF_SET},
    {0}};

static const json_field content_fields[] = {
    {FIELD(content, what)},
    {FIELD(content, bytes)},
    {0}};

const json_field survivor_fields[] = {
    {FIELD(report_survivor, count)},
    {FIELD(report_survivor, bytes)},
    {FIELD(report_survivor, memory)},
    {STACK(report_survivor, allocated_at)},
    {0}};

static const json_field run_fields[] = {
    {FIELD(report_run, id)},
    {FIELD(report_run, name)},
    {FIELD(report_run, status)},
    {FIELD(report_run, tool)},
    {FIELD(report_run, inferred)},
    {FIELD(report_run, params)},
    {FIELD(report_run, labels)},
    {FIELD(report_run, parent), .presence = IF_SET},
    {SECONDS("started_at_seconds", report_run, started_ms), .presence = IF_KNOWN},
    {FIELD(report_run, peak_bytes)},
    {FIELD(report_run, carried_bytes)},
    {FIELD(report_run, reserve_bytes)},
    {FIELD_LIST(report_run, outlived), .fields = survivor_fields},
    {0}};

static const json_field statement_fields[] = {
    {FIELD(report_frame, file)},
    {FIELD(report_frame, line), .is_key = true},
    {FIELD(report_frame, function)},
    {0}};

static const json_field library_line_fields[] = {
    {FIELD(library_line, file)},
    {FIELD(library_line, line), .is_key = true},
    {FIELD(library_line, function)},
    {FIELD(library_line, package)},
    {FIELD(library_line, version), .is_written = has_version},
    {0}};

static const json_field edit_fields[] = {
    {FIELD(source_edit, file)},
    {FIELD(source_edit, line)},
    {FIELD(source_edit, before)},
    {FIELD(source_edit, after)},
    {FIELD(source_edit, encoding), .is_written = never},
    {0}};

static const json_field process_fields[] = {
    {OF_KIND("pid", report_process, pids, VALUE_FIRST)},
    {FIELD_LIST(report_process, pids), .is_key = true},
    {FIELD(report_process, host)},
    {FIELD(report_process, command)},
    {FIELD(report_process, ended)},
    {0}};

static const json_field suppressed_fields[] = {
    {NAMED("reason", report_finding, suppressed.reason)},
    {NAMED("line", report_finding, suppressed.line), .is_key = true},
    {NAMED("file", report_finding, suppressed.file), .presence = IF_SET},
    {0}};

static const json_field over_cap_fields[] = {
    {NAMED("max_bytes", report_finding, over_cap.max_bytes)},
    {NAMED("line", report_finding, over_cap.line), .is_key = true},
    {0}};

static const json_field change_fields[] = {
    {NAMED("change", report_change, kind), .is_key = true},
    {FIELD(report_change, measure), .is_written = has_old_size},
    {FIELD(report_change, before), .is_written = has_old_size},
    {FIELD(report_change, after), .is_written = has_old_size},
    {0}};

const json_field finding_fields[] = {
    {FIELD(report_finding, verdict)},
    {FIELD(report_finding, fingerprint)},
    {FIELD(report_finding, gates)},
    {FIELD(report_finding, memory)},
    {FIELD(report_finding, device), .presence = IF_KNOWN},
    {FIELD_LIST(report_finding, ranks), .presence = IF_SET},
    {FIELD(report_finding, workers), .presence = IF_SET},
    {FIELD(report_finding, limit_bytes), .presence = IF_SET},
    // Its growth.
    {FIELD(report_finding, bytes)},
    {FIELD(report_finding, bytes_per_run)},
    {FIELD(report_finding, within_run)},
    {FIELD(report_finding, bytes_per_second), .presence = IF_KNOWN},
    {FIELD(report_finding, bytes_per_step), .presence = IF_KNOWN},
    {SECONDS("measured_at_seconds", report_finding, measured_ms), .presence = IF_SET},
    {FIELD(report_finding, bytes_per_item), .presence = IF_SET},
    {FIELD(report_finding, bytes_per_1000_allocations), .presence = IF_SET},
    {FIELD(report_finding, exhausts_in_seconds), .presence = IF_KNOWN},
    {FIELD(report_finding, exhausts_at_run), .presence = IF_KNOWN},
    {FIELD(report_finding, bounded_by), .presence = IF_SET},
    {FIELD(report_finding, out_of_memory), .presence = IF_SET},
    {FIELD_LIST(report_finding, runs)},
    {FIELD_LIST(report_finding, timeline)},
    {OVER_TIME(report_finding)},
    // Its holder.
    HELD_BY(report_finding),
    {FIELD_LIST(report_finding, notes), .presence = IF_SET},
    {FIELD(report_finding, cut), .presence = IF_KNOWN},
    {FIELD_LIST(report_finding, also_held_by)},
    {CONTAINS(report_finding, contains)},
    {FIELD(report_finding, frees_bytes), .presence = IF_KNOWN},
    {FIELD(report_finding, pins_bytes), .presence = IF_SET},
    {FIELD(report_finding, gc_helps)},
    {FIELD(report_finding, inferred_from), .presence = IF_SET},
    // Its fix, and its source.
    {FIELD(report_finding, advice)},
    {FIELD(report_finding, stored_at), .fields = statement_fields, .presence = IF_SET},
    {FIELD(report_finding, stored_in), .fields = library_line_fields, .presence = IF_SET},
    {FIELD_LIST(report_finding, edits), .fields = edit_fields, .presence = IF_SET},
    {STACK(report_finding, allocated_at)},
    {STACK(report_finding, allocated_inside)},
    {FIELD(report_finding, process), .fields = process_fields, .presence = IF_SET},
    // What the gate made of it.
    {GROUP("suppressed"), .fields = suppressed_fields, .presence = IF_SET},
    {GROUP("over_cap"), .fields = over_cap_fields, .presence = IF_SET},
    {FIELD_LIST(report_finding, aliases), .presence = IF_SET},
    {NAMED("baseline", report_finding, since_baseline), .fields = change_fields,
     .presence = IF_SET, .is_unread = true},
    {0}};

const json_field piece_fields[] = {
    {FIELD(report_piece, bytes)},
    {FIELD(report_piece, what)},
    HELD_BY(report_piece),
    {FIELD(report_piece, module)},
    {OF_KIND("stack", report_piece, allocated_at, VALUE_STACK)},
    {0}};

static const json_field avoidable_fields[] = {
    {FIELD(report_avoidable, bytes)},
    HELD_BY(report_avoidable),
    {FIELD(report_avoidable, advice)},
    {FIELD(report_avoidable, stored_at), .fields = statement_fields, .presence = IF_SET},
    {FIELD_LIST(report_avoidable, edits), .fields = edit_fields},
    {0}};

static const json_field trade_off_fields[] = {
    {FIELD(report_trade_off, bytes)},
    {FIELD(report_trade_off, advice)},
    {0}};

static const json_field added_fields[] = {
    {FIELD(report_piece, bytes)},
    {FIELD(report_piece, what)},
    HELD_BY(report_piece),
    {STACK(report_piece, allocated_at), .is_plain = true},
    {0}};

static const json_field peak_change_fields[] = {
    {FIELD(report_peak, change), .is_key = true},
    {NAMED("before", report_peak, baseline_bytes), .presence = IF_KNOWN},
    {CONTAINS(report_peak, added_contents)},
    {FIELD_LIST(report_peak, added), .fields = added_fields},
    {0}};

const json_field peak_fields[] = {
    {FIELD(report_peak, memory)},
    {FIELD(report_peak, device), .presence = IF_KNOWN},
    {FIELD(report_peak, bytes), .is_key = true},
    {FIELD(report_peak, capacity_bytes), .presence = IF_KNOWN},
    {FIELD(report_peak, sampled)},
    {FIELD(report_peak, gates), .is_unread = true},
    {FIELD(report_peak, pid)},
    {FIELD(report_peak, rank), .presence = IF_KNOWN},
    {FIELD(report_peak, run), .presence = IF_SET},
    {FIELD(report_peak, step), .presence = IF_KNOWN},
    {SECONDS("at_seconds", report_peak, at_ms), .presence = IF_KNOWN},
    {STACK(report_peak, at)},
    {CONTAINS(report_peak, contains)},
    {FIELD_LIST(report_peak, avoidable), .fields = avoidable_fields},
    {FIELD_LIST(report_peak, trade_offs), .fields = trade_off_fields},
    {FIELD(report_peak, batch_percent), .presence = IF_KNOWN},
    {GROUP("baseline"), .fields = peak_change_fields, .presence = IF_SET, .is_unread = true},
    {OVER_TIME(report_peak)},
    {OF_KIND("pieces", report_peak, pieces, VALUE_PIECES)},
    {0}};

static const json_field holder_fields[] = {
    {FIELD(report_holder, held_by)},
    {FIELD(report_holder, bytes)},
    {FIELD(report_holder, pins_bytes), .presence = IF_SET},
    {FIELD(report_holder, advice)},
    {CONTAINS(report_holder, contains)},
    {0}};

const json_field failure_fields[] = {
    {FIELD(report_failure, run), .presence = IF_SET},
    {FIELD(report_failure, device)},
    {FIELD(report_failure, requested_bytes)},
    {FIELD(report_failure, capacity_bytes)},
    {FIELD(report_failure, this_run_bytes)},
    {FIELD(report_failure, earlier_runs_bytes)},
    {FIELD(report_failure, setup_bytes)},
    {FIELD(report_failure, reserve_bytes)},
    {FIELD(report_failure, other_bytes), .presence = IF_KNOWN},
    {FIELD(report_failure, limit_bytes), .presence = IF_KNOWN},
    {STACK(report_failure, allocated_at)},
    {FIELD(report_failure, advice)},
    {FIELD_LIST(report_failure, holders), .fields = holder_fields},
    {FIELD(report_failure, in_use), .fields = peak_fields, .presence = IF_SET},
    {0}};

static const json_field books_fields[] = {
    {FIELD(report_books, pid)},
    {FIELD(report_books, rank), .presence = IF_KNOWN},
    {FIELD(report_books, device)},
    {SECONDS("at_seconds", report_books, at_ms)},
    {FIELD(report_books, reconciled)},
    {FIELD(report_books, bytes)},
    {OF_KIND("parts", report_books, parts, VALUE_PARTS)},
    {0}};

static const json_field account_fields[] = {
    {FIELD(report_account, pid)},
    {FIELD(report_account, memory)},
    {FIELD(report_account, device), .presence = IF_KNOWN},
    {NAMED("remainder", report_account, is_remainder)},
    {FIELD(report_account, within_run)},
    {NAMED("rise_bytes", report_account, rise)},
    {NAMED("accused_bytes", report_account, accused)},
    {NAMED("excused_bytes", report_account, excused)},
    {NAMED("unexplained_bytes", report_account, unexplained)},
    {0}};

static const json_field unused_rule_fields[] = {
    {FIELD(report_unused_rule, line)},
    {FIELD(report_unused_rule, rule)},
    {0}};

// `format` comes before these, and `baseline` after them.
const json_field report_fields[] = {
    {FIELD(sweep_report, result)},
    {FIELD(sweep_report, sweep)},
    {FIELD(sweep_report, tolerance_bytes)},
    {FIELD(sweep_report, memory)},
    {FIELD(sweep_report, cut_short)},
    {FIELD(sweep_report, still_running)},
    {FIELD(sweep_report, crashed)},
    {FIELD_LIST(sweep_report, findings), .fields = finding_fields},
    {FIELD_LIST(sweep_report, out_of_memory), .fields = failure_fields},
    {NAMED("max_peak_bytes", sweep_report, peak_gate.max_bytes), .is_written = has_max_peak,
     .is_unread = true},
    {FIELD_LIST(sweep_report, peaks), .fields = peak_fields},
    {FIELD_LIST(sweep_report, books), .fields = books_fields},
    {FIELD_LIST(sweep_report, accounts), .fields = account_fields, .is_unread = true},
    {FIELD_LIST(sweep_report, blind_spots)},
    {FIELD_LIST(sweep_report, unjudged_because)},
    {OVER_TIME(sweep_report)},
    {FIELD_LIST(sweep_report, runs), .fields = run_fields},
    {FIELD_LIST(sweep_report, unused_suppressions), .fields = unused_rule_fields},
    {0}};
// clang-format on

const char *json_name_of(value_kind kind, unsigned value) {
    switch (kind) {
    case VALUE_MEMORY:
        return value <= MEMORY_HOST ? memory_name(value) : NULL;
    case VALUE_VERDICT:
        return value <= VERDICT_ORPHAN ? verdict_name(value) : NULL;
    case VALUE_STATUS:
        return value <= STATUS_RUNNING ? status_name(value) : NULL;
    case VALUE_RESULT:
        return value <= RESULT_UNJUDGED ? result_name(value) : NULL;
    case VALUE_CHANGE:
        return value <= CHANGE_SHRUNK ? change_name(value) : NULL;
    default:
        return value < MEASURES ? measure_name(value) : NULL;
    }
}
