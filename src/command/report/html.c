// Fills the page in page/ with a view of the report: the shared phrases, and no more of each run
// than the page shows, so that ten thousand runs stay a small file.
#include <stdlib.h>
#include <string.h>

#include "report/describe.h"
#include "report/fix.h"
#include "report/json.h"
#include "report/markup.h"
#include "report/render.h"
#include "report/source.h"
#include "report/terminal.h"
#include "util/memory.h"

extern const unsigned char html_page[];

enum { PLACES_PER_RUN = 3 };

// Takes `text`.
static void write_phrase(json_writer *json, const char *name, char *text) {
    json_write_text(json, name, text);
    free(text);
}

static void write_missing(json_writer *json, const sweep_report *report) {
    json_begin_array(json, "missing");
    ARRAY_EACH (old, report->baseline.missing) {
        json_begin_object(json, NULL);
        json_write_text(json, "verdict", verdict_name(old->finding.verdict));
        write_phrase(json, "amount", describe_missing_amount(old));
        write_phrase(json, "holder", describe_label(&old->finding));
        json_write_text(json, "because", old->hidden_because ? old->hidden_because : "");
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_to_books(json_writer *json, const sweep_report *report) {
    json_begin_array(json, "part_names");
    for (books_part part = 0; part < BOOKS_PARTS; part++)
        json_write_text(json, NULL, describe_books_part(part));
    json_end_array(json);
    json_begin_array(json, "gpu_numbers");
    ARRAY_EACH (books, report->books)
        json_write_integer(json, NULL, shown_device(books->device, books->smi));
    json_end_array(json);
}

static void add_to_report(json_writer *json, const sweep_report *report) {
    add_to_books(json, report);
    write_missing(json, report);
    json_write_text(json, "result_word", describe_result(report));
    write_phrase(json, "headline", describe_headline(report));
    write_phrase(json, "inference", describe_inference(report));
    write_phrase(json, "rate", describe_total_rate(report));
    const report_finding *soonest = describe_soonest_forecast(report);
    if (soonest && describe_forecasts_time(soonest))
        write_phrase(json, "time_left", describe_duration(soonest->exhausts_in_seconds));
}

static void write_fix(json_writer *json, const report_finding *finding) {
    write_phrase(json, "fix", fix_describe(finding));
    if (finding->stored_in.line > 0)
        write_phrase(json, "library_place", describe_library_line(&finding->stored_in));
    if (finding->stored_at.line > 0) {
        write_phrase(json, "stored_place", describe_frame(&finding->stored_at));
        write_phrase(json, "stored_source", source_line(&finding->stored_at));
    }
}

static void add_to_finding(json_writer *json, const sweep_report *report,
                           const report_finding *finding) {
    write_phrase(json, "label", describe_label(finding));
    write_phrase(json, "amount", describe_amount(report, finding));
    write_phrase(json, "suppression", describe_suppression(finding));
    json_write_text(json, "change", describe_change_label(finding));
    write_phrase(json, "comparison", describe_change(finding));
    write_phrase(json, "forecast", describe_forecast(finding));
    json_write_flag(json, "lingered", describe_lingered(finding));
    json_write_flag(json, "plain_holder", describe_is_plain_holder(report, finding));
    json_write_flag(json, "in_books", describe_is_in_books(finding));
    json_begin_array(json, "last_garbage");
    ARRAY_EACH (point, finding->last_garbage) {
        json_begin_object(json, NULL);
        json_write_integer(json, "run", point->at);
        json_write_integer(json, "bytes", point->bytes);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "second_cycles");
    ARRAY_EACH (path, finding->also_held_by)
        json_write_flag(json, NULL, describe_is_cycle(*path));
    json_end_array(json);
    write_fix(json, finding);
}

static void add_to_failure(json_writer *json, const run_index *index, const report_failure *event) {
    write_phrase(json, "title", describe_out_of_memory(index, event));
    json_begin_array(json, "holder_labels");
    ARRAY_EACH (holder, event->holders)
        write_phrase(json, NULL, describe_holder(holder->held_by));
    json_end_array(json);
}

static void add_to_peak(json_writer *json, const run_index *index, const report_peak *peak) {
    write_phrase(json, "title", describe_peak(index, peak));
    write_phrase(json, "place", describe_peak_place(peak));
    write_phrase(json, "budget", describe_peak_budget(index->report, peak));
    write_phrase(json, "comparison", describe_peak_change(peak));
    write_phrase(json, "room", describe_room(peak));
    json_write_flag(json, "leads", peak == describe_leading_peak(index->report));
    json_begin_array(json, "added_labels");
    ARRAY_EACH (piece, peak->added)
        write_phrase(json, NULL, describe_added(piece));
    json_end_array(json);
    json_begin_array(json, "fixes");
    ARRAY_EACH (item, peak->avoidable) {
        report_finding fix = describe_as_finding(item);
        json_begin_object(json, NULL);
        write_phrase(json, "label", describe_holder(item->held_by));
        write_fix(json, &fix);
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_to_frame(json_writer *json, const report_frame *frame) {
    write_phrase(json, "place", describe_frame(frame));
    write_phrase(json, "source", source_line(frame));
}

static void summarize_outlived(json_writer *json, const report_run *run) {
    const report_survivor *largest[PLACES_PER_RUN] = {0};
    int64_t total = 0;
    ARRAY_EACH (left, run->outlived) {
        total += left->bytes;
        const report_survivor *moving = left;
        for (int i = 0; moving && i < PLACES_PER_RUN; i++) {
            if (!largest[i] || moving->bytes > largest[i]->bytes) {
                const report_survivor *displaced = largest[i];
                largest[i] = moving;
                moving = displaced;
            }
        }
    }

    json_write_integer(json, "left_bytes", total);
    json_begin_array(json, "left_at");
    for (int i = 0; i < PLACES_PER_RUN && largest[i]; i++) {
        static const report_frame unknown = {.function = "", .file = ""};
        const report_frame *own = describe_own_frame(largest[i]->allocated_at);
        json_begin_object(json, NULL);
        json_write_integer(json, "bytes", largest[i]->bytes);
        write_phrase(json, "place", describe_frame(own ? own : &unknown));
        json_end_object(json);
    }
    json_end_array(json);
}

// Writes the template up to `slot`, and returns what follows that.
static const char *write_until(const char *page, const char *slot, FILE *out) {
    const char *at = strstr(page, slot);
    fwrite(page, 1, (size_t)(at - page), out);
    return at + strlen(slot);
}

void html_render(const sweep_report *report, FILE *out) {
    run_index index = run_index_new(report);
    // The text is for viewers that run no scripts, as many CI servers and mail programs do.
    const char *rest = write_until((const char *)html_page, "{{text}}", out);
    markup_take_lines(terminal_report_text(&index), out);
    rest = write_until(rest, "{{view}}", out);
    json_write_report(&(json_writer){.out = out, .in_script = true}, report,
                      &(json_additions){.index = &index,
                                        .add_to_report = add_to_report,
                                        .add_to_finding = add_to_finding,
                                        .add_to_failure = add_to_failure,
                                        .add_to_peak = add_to_peak,
                                        .add_to_frame = add_to_frame,
                                        .replace_outlived = summarize_outlived});
    fputs(rest, out);
    run_index_free(&index);
}
