#include "report/json.h"

#include "report/fingerprint.h"
#include "report/render.h"
#include "util/memory.h"
#include "util/steps.h"

// Of the peaks, and of the failed requests, only the first so many have their pieces.
enum { WITH_PIECES = 16 };

void json_write_if_known(json_writer *json, const char *name, int64_t value) {
    if (value != ABSENT)
        json_write_integer(json, name, value);
}

static void write_texts(json_writer *json, const char *name, text_list texts) {
    json_begin_array(json, name);
    ARRAY_EACH (text, texts)
        json_write_text(json, NULL, *text);
    json_end_array(json);
}

static void write_path(json_writer *json, const char *name, holder_path path) {
    json_begin_array(json, name);
    ARRAY_EACH (step, path)
        json_write_text(json, NULL, step->text);
    json_end_array(json);
}

void json_write_held_by(json_writer *json, holder_path path) {
    write_path(json, "held_by", path);
    ARRAY_EACH (step, path)
        if (step->kind == STEP_UNTYPED)
            return;
    json_begin_array(json, "step_kinds");
    ARRAY_EACH (step, path)
        json_write_text(json, NULL, step_kind_name(step->kind));
    json_end_array(json);
}

static void write_integers(json_writer *json, const char *name, integer_list integers) {
    json_begin_array(json, name);
    ARRAY_EACH (integer, integers)
        json_write_integer(json, NULL, *integer);
    json_end_array(json);
}

static void write_pairs(json_writer *json, const char *name, pair_list pairs) {
    json_begin_object(json, name);
    ARRAY_EACH (member, pairs)
        json_write_encoded(json, member->name, member->json);
    json_end_object(json);
}

void json_write_points(json_writer *json, const char *name, point_list points,
                       void (*write_at)(json_writer *, const char *, int64_t)) {
    json_begin_array(json, name);
    ARRAY_EACH (point, points) {
        json_begin_array(json, NULL);
        write_at(json, NULL, point->at);
        json_write_integer(json, NULL, point->bytes);
        json_end_array(json);
    }
    json_end_array(json);
}

void json_write_contents(json_writer *json, content_list contents) {
    json_begin_array(json, "contains");
    ARRAY_EACH (part, contents) {
        json_begin_object(json, NULL);
        json_write_text(json, "what", part->what);
        json_write_integer(json, "bytes", part->bytes);
        json_end_object(json);
    }
    json_end_array(json);
}

void json_write_stack(json_writer *json, const char *name, frame_list frames,
                      const json_additions *more) {
    json_begin_array(json, name);
    ARRAY_EACH (frame, frames) {
        json_begin_object(json, NULL);
        json_write_text(json, "function", frame->function);
        json_write_text(json, "file", frame->file);
        json_write_integer(json, "line", frame->line);
        json_write_flag(json, "library", frame->library);
        if (frame->module)
            json_write_text(json, "module", frame->module);
        if (more)
            more->add_to_frame(json, frame);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_outlived(json_writer *json, const report_run *run) {
    json_begin_array(json, "outlived");
    ARRAY_EACH (left, run->outlived) {
        json_begin_object(json, NULL);
        json_write_integer(json, "count", left->count);
        json_write_integer(json, "bytes", left->bytes);
        json_write_text(json, "memory", memory_name(left->memory));
        json_write_stack(json, "allocated_at", left->allocated_at, NULL);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_run(json_writer *json, const report_run *run, const json_additions *more) {
    json_begin_object(json, NULL);
    json_write_text(json, "id", run->id);
    json_write_text(json, "name", run->name);
    json_write_text(json, "status", status_name(run->status));
    json_write_text(json, "tool", run->tool);
    json_write_flag(json, "inferred", run->inferred);
    write_pairs(json, "params", run->params);
    write_pairs(json, "labels", run->labels);
    if (run->parent)
        json_write_text(json, "parent", run->parent);
    if (run->started_ms != ABSENT)
        json_write_seconds(json, "started_at_seconds", run->started_ms);
    json_write_integer(json, "peak_bytes", run->peak_bytes);
    json_write_integer(json, "carried_bytes", run->carried_bytes);
    json_write_integer(json, "reserve_bytes", run->reserve_bytes);
    (more ? more->replace_outlived : write_outlived)(json, run);
    json_end_object(json);
}

static void write_growth(json_writer *json, const report_finding *finding) {
    json_write_integer(json, "bytes", finding->bytes);
    json_write_integer(json, "bytes_per_run", finding->bytes_per_run);
    json_write_flag(json, "within_run", finding->within_run);
    json_write_if_known(json, "bytes_per_second", finding->bytes_per_second);
    json_write_if_known(json, "bytes_per_step", finding->bytes_per_step);
    if (finding->measured_ms > 0)
        json_write_seconds(json, "measured_at_seconds", finding->measured_ms);
    if (finding->bytes_per_item > 0)
        json_write_integer(json, "bytes_per_item", finding->bytes_per_item);
    if (finding->bytes_per_1000_allocations > 0)
        json_write_integer(json, "bytes_per_1000_allocations", finding->bytes_per_1000_allocations);
    json_write_if_known(json, "exhausts_in_seconds", finding->exhausts_in_seconds);
    json_write_if_known(json, "exhausts_at_run", finding->exhausts_at_run);
    if (finding->bounded_by)
        json_write_text(json, "bounded_by", finding->bounded_by);
    if (finding->out_of_memory)
        json_write_flag(json, "out_of_memory", true);
    write_texts(json, "runs", finding->runs);
    json_write_points(json, "timeline", finding->timeline, json_write_integer);
    json_write_points(json, "over_time", finding->over_time, json_write_seconds);
}

static void write_holder(json_writer *json, const report_finding *finding) {
    json_write_held_by(json, finding->held_by);
    if (finding->notes.count)
        write_texts(json, "notes", finding->notes);
    json_write_if_known(json, "cut", finding->cut);
    json_begin_array(json, "also_held_by");
    ARRAY_EACH (steps, finding->also_held_by)
        write_path(json, NULL, *steps);
    json_end_array(json);
    json_write_contents(json, finding->contains);
    json_write_if_known(json, "frees_bytes", finding->frees_bytes);
    if (finding->pins_bytes > 0)
        json_write_integer(json, "pins_bytes", finding->pins_bytes);
    json_write_flag(json, "gc_helps", finding->gc_helps);
    if (finding->inferred_from)
        json_write_text(json, "inferred_from", finding->inferred_from);
}

void json_write_fix(json_writer *json, const report_finding *finding) {
    json_write_text(json, "advice", finding->advice);
    if (finding->stored_at.line > 0) {
        json_begin_object(json, "stored_at");
        json_write_text(json, "file", finding->stored_at.file);
        json_write_integer(json, "line", finding->stored_at.line);
        json_write_text(json, "function", finding->stored_at.function);
        json_end_object(json);
    }
    if (finding->stored_in.line > 0) {
        json_begin_object(json, "stored_in");
        json_write_text(json, "file", finding->stored_in.file);
        json_write_integer(json, "line", finding->stored_in.line);
        json_write_text(json, "function", finding->stored_in.function);
        json_write_text(json, "package", finding->stored_in.package);
        if (*finding->stored_in.version)
            json_write_text(json, "version", finding->stored_in.version);
        json_end_object(json);
    }
    if (finding->edits.count == 0)
        return;
    json_begin_array(json, "edits");
    ARRAY_EACH (edit, finding->edits) {
        json_begin_object(json, NULL);
        json_write_text(json, "file", edit->file);
        json_write_integer(json, "line", edit->line);
        json_write_text(json, "before", edit->before);
        json_write_text(json, "after", edit->after);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_process(json_writer *json, const report_process *process) {
    json_begin_object(json, "process");
    json_write_integer(json, "pid", process->pids.items[0]);
    write_integers(json, "pids", process->pids);
    json_write_text(json, "host", process->host);
    json_write_text(json, "command", process->command);
    json_write_flag(json, "ended", process->ended);
    json_end_object(json);
}

static void write_suppression(json_writer *json, const report_finding *finding) {
    if (finding->suppressed.line) {
        json_begin_object(json, "suppressed");
        json_write_text(json, "reason", finding->suppressed.reason);
        json_write_integer(json, "line", finding->suppressed.line);
        if (finding->suppressed.file)
            json_write_text(json, "file", finding->suppressed.file);
        json_end_object(json);
    }
    if (finding->over_cap.line) {
        json_begin_object(json, "over_cap");
        json_write_integer(json, "max_bytes", finding->over_cap.max_bytes);
        json_write_integer(json, "line", finding->over_cap.line);
        json_end_object(json);
    }
}

static void write_finding(json_writer *json, const sweep_report *report,
                          const report_finding *finding, const json_additions *more) {
    json_begin_object(json, NULL);
    json_write_text(json, "verdict", verdict_name(finding->verdict));
    json_write_text(json, "fingerprint", fingerprint_format(finding->fingerprint).text);
    json_write_flag(json, "gates", finding->gates);
    json_write_text(json, "memory", memory_name(finding->memory));
    json_write_if_known(json, "device", finding->device);
    if (finding->ranks.count)
        write_integers(json, "ranks", finding->ranks);
    if (finding->workers > 0)
        json_write_integer(json, "workers", finding->workers);
    if (finding->limit_bytes > 0)
        json_write_integer(json, "limit_bytes", finding->limit_bytes);
    write_growth(json, finding);
    write_holder(json, finding);
    json_write_fix(json, finding);
    json_write_stack(json, "allocated_at", finding->allocated_at, more);
    json_write_stack(json, "allocated_inside", finding->allocated_inside, more);
    if (finding->process.pids.count)
        write_process(json, &finding->process);
    write_suppression(json, finding);
    json_write_change(json, finding);
    if (more)
        more->add_to_finding(json, report, finding);
    json_end_object(json);
}

static void write_failure(json_writer *json, const report_failure *event, bool with_pieces,
                          const json_additions *more) {
    json_begin_object(json, NULL);
    if (event->run)
        json_write_text(json, "run", event->run);
    json_write_integer(json, "device", event->device);
    json_write_integer(json, "requested_bytes", event->requested_bytes);
    json_write_integer(json, "capacity_bytes", event->capacity_bytes);
    json_write_integer(json, "this_run_bytes", event->this_run_bytes);
    json_write_integer(json, "earlier_runs_bytes", event->earlier_runs_bytes);
    json_write_integer(json, "setup_bytes", event->setup_bytes);
    json_write_integer(json, "reserve_bytes", event->reserve_bytes);
    json_write_if_known(json, "other_bytes", event->other_bytes);
    json_write_if_known(json, "limit_bytes", event->limit_bytes);
    json_write_stack(json, "allocated_at", event->allocated_at, more);
    json_write_text(json, "advice", event->advice);
    json_begin_array(json, "holders");
    ARRAY_EACH (holder, event->holders) {
        json_begin_object(json, NULL);
        write_path(json, "held_by", holder->held_by);
        json_write_integer(json, "bytes", holder->bytes);
        if (holder->pins_bytes > 0)
            json_write_integer(json, "pins_bytes", holder->pins_bytes);
        json_write_text(json, "advice", holder->advice);
        json_write_contents(json, holder->contains);
        json_end_object(json);
    }
    json_end_array(json);
    if (event->in_use.bytes > 0)
        json_write_peak(json, "in_use", &event->in_use, with_pieces, more);
    if (more)
        more->add_to_failure(json, more->index, event);
    json_end_object(json);
}

static void write_books(json_writer *json, const report_books *books) {
    json_begin_object(json, NULL);
    json_write_integer(json, "pid", books->pid);
    json_write_if_known(json, "rank", books->rank);
    json_write_integer(json, "device", books->device);
    json_write_seconds(json, "at_seconds", books->at_ms);
    json_write_flag(json, "reconciled", books->reconciled);
    json_write_integer(json, "bytes", books->bytes);
    json_begin_object(json, "parts");
    for (books_part part = 0; part < BOOKS_PARTS; part++)
        json_write_integer(json, books_part_name(part), books->parts[part]);
    json_end_object(json);
    json_end_object(json);
}

static void write_accounts(json_writer *json, const sweep_report *report) {
    json_begin_array(json, "accounts");
    ARRAY_EACH (sums, report->accounts) {
        json_begin_object(json, NULL);
        json_write_integer(json, "pid", sums->pid);
        json_write_text(json, "memory", memory_name(sums->memory));
        json_write_if_known(json, "device", sums->device);
        json_write_flag(json, "remainder", sums->is_remainder);
        json_write_flag(json, "within_run", sums->within_run);
        json_write_integer(json, "rise_bytes", sums->rise);
        json_write_integer(json, "accused_bytes", sums->accused);
        json_write_integer(json, "excused_bytes", sums->excused);
        json_write_integer(json, "unexplained_bytes", sums->unexplained);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_unused_rules(json_writer *json, const sweep_report *report) {
    json_begin_array(json, "unused_suppressions");
    ARRAY_EACH (unused, report->unused_suppressions) {
        json_begin_object(json, NULL);
        json_write_integer(json, "line", unused->line);
        json_write_text(json, "rule", unused->rule);
        json_end_object(json);
    }
    json_end_array(json);
}

void json_write_report(json_writer *json, const sweep_report *report, const json_additions *more) {
    json_begin_object(json, NULL);
    json_write_integer(json, "format", REPORT_FORMAT);
    json_write_text(json, "result", result_name(report->result));
    json_write_text(json, "sweep", report->sweep);
    json_write_integer(json, "tolerance_bytes", report->tolerance_bytes);
    json_write_text(json, "memory", memory_name(report->memory));
    json_write_flag(json, "cut_short", report->cut_short);
    json_write_flag(json, "still_running", report->still_running);
    json_write_flag(json, "crashed", report->crashed);
    json_begin_array(json, "findings");
    ARRAY_EACH (finding, report->findings)
        write_finding(json, report, finding, more);
    json_end_array(json);
    json_begin_array(json, "out_of_memory");
    ARRAY_EACH (event, report->out_of_memory)
        write_failure(json, event, event - report->out_of_memory.items < WITH_PIECES, more);
    json_end_array(json);
    if (report->peak_gate.has_max)
        json_write_integer(json, "max_peak_bytes", report->peak_gate.max_bytes);
    json_begin_array(json, "peaks");
    ARRAY_EACH (peak, report->peaks)
        json_write_peak(json, NULL, peak, peak - report->peaks.items < WITH_PIECES, more);
    json_end_array(json);
    json_begin_array(json, "books");
    ARRAY_EACH (books, report->books)
        write_books(json, books);
    json_end_array(json);
    write_accounts(json, report);
    write_texts(json, "blind_spots", report->blind_spots);
    write_texts(json, "unjudged_because", report->unjudged_because);
    json_write_points(json, "over_time", report->over_time, json_write_seconds);
    json_begin_array(json, "runs");
    ARRAY_EACH (run, report->runs)
        write_run(json, run, more);
    json_end_array(json);
    write_unused_rules(json, report);
    json_write_baseline(json, report);
    if (more)
        more->add_to_report(json, report);
    json_end_object(json);
}

void json_render(const sweep_report *report, FILE *out) {
    json_write_report(&(json_writer){.out = out}, report, NULL);
    fputc('\n', out);
}
