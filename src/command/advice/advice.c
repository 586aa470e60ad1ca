#include "advice/advice.h"

#include <string.h>

#include "advice/expandable.h"
#include "advice/frameworks.h"
#include "advice/freeing.h"
#include "advice/unheld.h"
#include "base/size.h"
#include "report/describe.h"
#include "util/memory.h"

const remedy *remedy_for(remedy_list remedies, const char *when) {
    ARRAY_EACH (each, remedies)
        if (strcmp(each->when, when) == 0)
            return each;
    return NULL;
}

static void adopt(report_finding *finding, const remedy *chosen) {
    finding->advice = chosen->text;
    finding->edits = chosen->edits;
    finding->stored_at =
        (report_frame){.file = chosen->file, .line = chosen->line, .function = chosen->function};
    finding->stored_in = chosen->stored_in;
    finding->keep = chosen->line > 0 && *chosen->keep ? chosen->keep : NULL;
    // One piece's comment must not hide another piece.
    ARRAY_EACH (piece, finding->remedies_of_pieces) {
        const remedy *own = remedy_for(*piece, "any");
        finding->keep = own && *own->keep ? finding->keep : NULL;
    }
}

void advice_without_verdict(report_finding *holder) {
    const remedy *chosen = remedy_for(holder->remedies, "any");
    holder->advice = "";
    if (chosen)
        adopt(holder, chosen);
}

static bool have_one_store(const remedy *one, const remedy *other) {
    const library_line *inside = &one->stored_in;
    if (inside->line)
        return inside->line == other->stored_in.line &&
               strcmp(inside->file, other->stored_in.file) == 0;
    return one->line && one->line == other->line && strcmp(one->file, other->file) == 0;
}

// The largest piece's remedies serve for all, if all are garbage or are stored by one statement.
static remedy_list shared_remedies(const report_finding *finding) {
    const remedy_list *largest = finding->remedies_of_pieces.items;
    const remedy *first = remedy_for(*largest, "any");
    ARRAY_EACH (piece, finding->remedies_of_pieces) {
        const remedy *own = remedy_for(*piece, "any");
        if (!(first && own && have_one_store(own, first)) && !finding->gc_helps)
            return (remedy_list){0};
    }
    return *largest;
}

static void advise_finding(report_finding *finding, arena *kept) {
    if (finding->remedies_of_pieces.count)
        finding->remedies = shared_remedies(finding);
    bool grows = finding->within_run &&
                 (finding->verdict == VERDICT_LEAK || finding->verdict == VERDICT_CYCLE);
    const remedy *chosen =
        remedy_for(finding->remedies, grows ? "growth" : verdict_name(finding->verdict));
    chosen = chosen ? chosen : remedy_for(finding->remedies, "any");
    if (!chosen) {
        finding->advice = finding->advice ? finding->advice : unheld_advice(finding, kept);
        return;
    }
    adopt(finding, chosen);
    if (finding->memory == MEMORY_PINNED && finding->verdict == VERDICT_LEAK &&
        !finding->inferred_from)
        finding->advice = arena_format(kept,
                                       "%s\nA copy to the host with non_blocking=True is pinned "
                                       "too. One from a plain .cpu() is not.",
                                       finding->advice);
}

// Whether `whole` has all the lines of `part`, in their order.
static bool has_lines(const char *whole, const char *part) {
    while (*part && *whole) {
        size_t length = strcspn(whole, "\n");
        if (length == strcspn(part, "\n") && strncmp(whole, part, length) == 0)
            part += length + (part[length] == '\n');
        whole += length + (whole[length] == '\n');
    }
    return !*part;
}

// Makes two findings' edits of one line the same, where one does all that the other does.
static bool reconcile(edit_list first, edit_list second) {
    ARRAY_EACH (one, first)
        ARRAY_EACH (other, second) {
            if (one->line != other->line || strcmp(one->file, other->file) != 0)
                continue;
            if (has_lines(one->after, other->after))
                other->after = one->after;
            else if (has_lines(other->after, one->after))
                one->after = other->after;
            else
                return false;
        }
    return true;
}

// All of a report's edits must apply together. Where two cannot, the larger finding keeps its own.
static void reconcile_edits(sweep_report *report) {
    // A later finding may widen an edit that two earlier ones share, so this goes round twice.
    for (int round = 0; round < 2; round++)
        ARRAY_EACH (first, report->findings) {
            report_finding *end = report->findings.items + report->findings.count;
            for (report_finding *later = first + 1; first->edits.count && later < end; later++)
                if (!reconcile(first->edits, later->edits))
                    later->edits.count = 0;
        }
}

// A leak's edit may add a use of a variable that the peak's would delete, so within a file the
// leaks come first. Two peaks, as of two ranks, may have the same edits or others for one line.
static void reconcile_avoidable(const sweep_report *report, report_peak *peak) {
    ARRAY_EACH (item, peak->avoidable) {
        bool fits = true;
        ARRAY_EACH (finding, report->findings)
            ARRAY_EACH (edit, finding->edits)
                fits &= !item->edits.count || strcmp(edit->file, item->edits.items->file) != 0;
        ARRAY_EACH (earlier, report->peaks)
            ARRAY_EACH (other, earlier->avoidable)
                fits &= (earlier == peak && other >= item) || reconcile(other->edits, item->edits);
        item->edits.count = fits ? item->edits.count : 0;
    }
}

static const char too_large[] =
    "The work itself needs more memory than there is. Use a smaller batch, input or model, lower "
    "precision or gradient checkpointing, and torch.no_grad() wherever nothing is differentiated.";
static const char taken[] =
    "Other processes, and CUDA itself, have most of the GPU. To see which:\n"
    "    gpuleak ps";
static const char left[] = "Earlier runs left most of it. Let go of it before the next run begins.";

// A search at the failure meets the variables of the step in hand, which are no fault. A later one
// meets holders that were not there yet, such as the traceback of this very error.
static bool may_have_caused(const report_finding *finding, const report_failure *event) {
    const path_step *root = finding->held_by.items;
    if (!finding->held_by.count || !event->holders.count)
        return true;
    bool is_met = root->kind != STEP_GLOBAL;
    ARRAY_EACH (holder, event->holders)
        is_met |= holder->held_by.count && strcmp(holder->held_by.items->text, root->text) == 0;
    bool gathers = root->kind != STEP_FRAME || remedy_for(finding->remedies, "full");
    ARRAY_EACH (step, finding->held_by)
        gathers |= step->kind == STEP_ITEM;
    return is_met && gathers;
}

// Of the largest finding that accounts for much of this share.
static const char *finding_advice(const sweep_report *report, const report_failure *event,
                                  bool within_run, int64_t share) {
    ARRAY_EACH (finding, report->findings)
        if (finding->verdict != VERDICT_KEPT && finding->within_run == within_run &&
            finding->device == event->device && finding->bytes >= share / 4 && *finding->advice &&
            may_have_caused(finding, event))
            return finding->advice;
    return NULL;
}

static const char *holder_advice(const report_failure *event, int64_t share) {
    ARRAY_EACH (holder, event->holders)
        if (holder->bytes >= share / 4 && remedy_for(holder->remedies, "full"))
            return holder->advice;
    return NULL;
}

static const char *fragmentation_advice(const report_failure *event, arena *kept) {
    const char *expandable = expandable_advice(event, kept);
    const report_holder *worst = NULL;
    ARRAY_EACH (holder, event->holders)
        if (holder->pins_bytes > (worst ? worst->pins_bytes : event->reserve_bytes / 2))
            worst = holder;
    if (!worst)
        return arena_format(
            kept, "Most of it is reserved but not in use, in pieces that are too small.%s",
            expandable);
    holder_path path = worst->held_by;
    path.count -= path.count > 1 && path.items[path.count - 1].kind == STEP_UNNAMED;
    SCOPED char *name = describe_holder(path);
    return arena_format(kept,
                        "%s in `%s` pins %s of segments. Move it to the host, or "
                        "allocate it before the large temporaries.%s",
                        size_format(worst->bytes).text, name, size_format(worst->pins_bytes).text,
                        expandable);
}

static const char *too_large_advice(const report_failure *event) {
    return event->framework ? event->framework->too_large : too_large;
}

// What is only avoidable changes no result, so it comes first. The view has its details, and those
// of the trade-offs.
static const char *work_advice(const report_failure *event, arena *kept) {
    int64_t avoidable = 0;
    ARRAY_EACH (item, event->in_use.avoidable)
        avoidable += item->bytes;
    if (avoidable <= 0)
        return too_large_advice(event);
    return arena_format(kept, "Free the %s that is avoidable. %s %s", size_format(avoidable).text,
                        avoidable >= event->requested_bytes
                            ? "That makes room for this request. If a later one fails,"
                            : "That is not enough for this request, so also",
                        "use a smaller batch or input, lower precision or gradient checkpointing.");
}

static const char *failure_advice(const sweep_report *report, const report_failure *event,
                                  arena *kept) {
    int64_t work = event->this_run_bytes + event->setup_bytes;
    int64_t earlier = event->earlier_runs_bytes;
    int64_t own = work > earlier ? work : earlier;
    // Where the process has met its own limit, it makes no odds what others have.
    bool is_capped =
        event->is_pool_full || (event->limit_bytes != ABSENT &&
                                event->limit_bytes + event->other_bytes <= event->capacity_bytes);
    int64_t others = is_capped ? 0 : event->other_bytes;
    if (event->requested_bytes > own && event->requested_bytes > event->reserve_bytes &&
        event->requested_bytes > others)
        return too_large_advice(event);
    if (others > own && others >= event->reserve_bytes)
        return taken;
    if (event->reserve_bytes > own)
        return fragmentation_advice(event, kept);
    const char *advice = finding_advice(report, event, work > earlier, own);
    advice = advice ? advice : holder_advice(event, own);
    return advice ? advice : work > earlier ? work_advice(event, kept) : left;
}

void advice_choose(sweep_report *report, arena *kept) {
    ARRAY_EACH (finding, report->findings) {
        advise_finding(finding, kept);
        finding->advice = freeing_advice(finding, kept);
    }
    reconcile_edits(report);
    ARRAY_EACH (peak, report->peaks)
        reconcile_avoidable(report, peak);
    ARRAY_EACH (event, report->out_of_memory) {
        reconcile_avoidable(report, &event->in_use);
        ARRAY_EACH (holder, event->holders) {
            const remedy *full = remedy_for(holder->remedies, "full");
            if (holder->remedies.count)
                holder->advice = full ? full->text : "";
        }
        event->advice = failure_advice(report, event, kept);
        if (event->is_pool_full)
            event->advice = arena_format(kept,
                                         "%s\nThe GPU itself had room, so the pool could be given "
                                         "more, as with RMM's maximum_pool_size.",
                                         event->advice);
    }
}
