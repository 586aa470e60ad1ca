#include "base/size.h"
#include "report/describe.h"
#include "report/present.h"
#include "report/terminal.h"
#include "util/memory.h"

// Fewer of each are shown when there are several processes.
enum { HOLDERS = 8, HOLDERS_OF_MANY = 3, FIXES = 2 };

// Below this share of what is in use, a holder or its growth is not worth a line.
enum { TRIFLE_DIVISOR = 1000 };

static char *describe_age(int64_t then_us, int64_t now_us) {
    return describe_duration((now_us - then_us + 500000) / 1000000);
}

static void write_title(layout *page, const present_process *one, int64_t now_us) {
    page->indent = 2;
    layout_format(page, STYLE_BOLD, "pid %lld, %s", (long long)one->pid, one->command);
    if (one->rank != ABSENT)
        layout_format(page, STYLE_BOLD, ", rank %lld", (long long)one->rank);
    SCOPED char *age = describe_age(one->time_us, now_us);
    if (!one->silence)
        layout_write(page, STYLE_PLAIN, ", now");
    else if (one->time_us)
        layout_format(page, STYLE_WARN, ", at its last checkpoint, %s ago", age);
    layout_end_line(page);
    if (one->silence)
        terminal_note(page, STYLE_WARN, one->silence);
    else if (*one->problem)
        terminal_note(page, STYLE_WARN, one->problem);
}

static void write_books(layout *page, const present_process *one, const sweep_report *report) {
    bool has_books = false;
    ARRAY_EACH (books, report->books) {
        if (books->pid != one->pid)
            continue;
        has_books = true;
        layout_tab(page, 2);
        page->indent += 2;
        layout_take(page, STYLE_PLAIN, describe_books(books));
        layout_end_line(page);
    }
    if (has_books)
        return;
    layout_tab(page, 2);
    layout_format(page, STYLE_PLAIN, "%s of %s in use", size_format(one->bytes).text,
                  one->memory == MEMORY_CPU ? "CPU tensors" : "GPU memory");
    layout_end_line(page);
}

static void write_largest(layout *page, const present_process *one, size_t most) {
    size_t shown = 0;
    size_t others = 0;
    int64_t rest = 0;
    bool has_places = false;
    ARRAY_EACH (each, one->holders)
        has_places |= each->holder.device != one->holders.items->holder.device;
    ARRAY_EACH (each, one->holders) {
        if (shown == most || (shown > 0 && each->holder.bytes < one->bytes / TRIFLE_DIVISOR)) {
            others++;
            rest += each->holder.bytes;
            continue;
        }
        if (shown++ == 0)
            terminal_note(page, STYLE_DIM, "largest holders");
        terminal_holder(page, &each->holder, has_places);
    }
    if (others) {
        layout_tab(page, 2);
        terminal_size(page, rest);
        layout_format(page, STYLE_DIM, "in %zu more", others);
        layout_end_line(page);
    }
}

static bool is_accused(const report_finding *holder, const sweep_report *report) {
    ARRAY_EACH (finding, report->findings)
        if (finding->fingerprint == holder->fingerprint && finding->verdict != VERDICT_KEPT)
            return true;
    return false;
}

static void write_grown(layout *page, const present_holder *each, bool with_fix) {
    enum { WIDTH = sizeof "+1023 MiB" - 1 };
    size_text size = size_format(each->growth);
    layout_tab(page, WIDTH - layout_measure(size.text));
    layout_format(page, STYLE_BOLD, "+%s", size.text);
    layout_tab(page, 1 + WIDTH + 2);
    layout_take(page, STYLE_PLAIN, describe_holder(each->holder.held_by));
    const report_frame *own = describe_own_frame(each->holder.allocated_at);
    if (own && !describe_names_holder(each->holder.held_by)) {
        layout_write(page, STYLE_DIM, ", allocated at ");
        layout_take(page, STYLE_PLAIN, describe_frame(own));
    }
    layout_end_line(page);
    if (with_fix)
        terminal_fix(page, &each->holder);
}

static void write_growth(layout *page, const present_process *one, const sweep_report *report,
                         int64_t now_us, size_t most) {
    SCOPED ARRAY(present_holder) grown = {0};
    ARRAY_EACH (each, one->holders)
        if (each->growth > 0 && (each->gathers || each->growth >= one->bytes / TRIFLE_DIVISOR))
            *ARRAY_APPEND(grown) = *each;
    ARRAY_SORT_BY(grown, growth, -1);
    SCOPED char *age = describe_age(one->before_us, now_us);
    layout_tab(page, 2);
    layout_format(page, STYLE_DIM, "%sgrown since it last answered, %s ago",
                  grown.count ? "" : "nothing has ", age);
    layout_end_line(page);
    // A finding has its own fix, and a variable may only be part-way through a step.
    for (size_t i = 0; i < grown.count && i < most; i++) {
        const present_holder *each = &grown.items[i];
        write_grown(page, each,
                    i < FIXES && each->gathers && !each->holder.bounded_by &&
                        !is_accused(&each->holder, report));
    }
}

static void write_findings(layout *page, const sweep_report *report) {
    page->indent = 2;
    layout_write(page, STYLE_PLAIN, "gpuleak: ");
    layout_take(page, STYLE_BOLD, describe_headline(report));
    layout_end_line(page);
    run_index index = run_index_new(report);
    terminal_findings(page, &index);
    run_index_free(&index);
}

void terminal_render_present(present_list processes, const sweep_report *report, int64_t now_us,
                             FILE *out) {
    layout page = layout_for_terminal(out);
    size_t most = processes.count > 1 ? HOLDERS_OF_MANY : HOLDERS;
    ARRAY_EACH (one, processes) {
        write_title(&page, one, now_us);
        if (one->time_us) {
            write_books(&page, one, report);
            write_largest(&page, one, most);
        }
        if (one->before_us)
            write_growth(&page, one, report, now_us, most);
        layout_end_line(&page);
    }
    write_findings(&page, report);
}
