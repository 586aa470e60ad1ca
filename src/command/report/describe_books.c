// The phrases of describe.h that are about the books.
#include "base/size.h"
#include "report/describe.h"

bool describe_is_in_books(const report_finding *finding) {
    return finding->holder >= HOLDER_STREAM_WORKSPACE && finding->holder <= HOLDER_PLAN_CACHE &&
           finding->verdict == VERDICT_KEPT && !finding->gates && !finding->suppressed.line &&
           !finding->over_cap.line;
}

const char *describe_books_part(books_part part) {
    return (const char *const[]){"tensors",   "other allocations", "cache",      "held reserve",
                                 "libraries", "CUDA's objects",    "CUDA itself"}[part];
}

char *describe_books(const report_books *books) {
    phrase words;
    FILE *out = phrase_begin(&words);
    fprintf(out, "GPU %lld", shown_device(books->device, books->smi));
    if (books->rank != ABSENT)
        fprintf(out, ", rank %lld", (long long)books->rank);
    fprintf(out, ", %s%s", books->reconciled ? "" : "at least ", size_format(books->bytes).text);
    const char *separator = ":";
    for (books_part part = 0; part < BOOKS_PARTS; part++) {
        if (books->parts[part] <= 0)
            continue;
        fprintf(out, "%s %s %s", separator, describe_books_part(part),
                size_format(books->parts[part]).text);
        separator = ",";
    }
    return phrase_end(&words);
}
