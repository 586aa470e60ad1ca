#include "advice/expandable.h"

#include <string.h>

#define OPTION "expandable_segments"

// Each is followed by a comma. PyTorch ignores spaces, and a quote would not parse.
static const char *other_options(const char *settings, arena *kept) {
    const char *others = "";
    while (*(settings += strspn(settings, ", "))) {
        size_t length = strcspn(settings, ",");
        if (strncmp(settings, OPTION, strlen(OPTION)) != 0 && strcspn(settings, "'") >= length)
            others = arena_format(kept, "%s%.*s,", others, (int)length, settings);
        settings += length;
    }
    return others;
}

const char *expandable_advice(const report_failure *event, arena *kept) {
    // PyTorch reads only one of its variables, and this one first.
    const char *variable = "PYTORCH_CUDA_ALLOC_CONF";
    const char *settings = event->cuda_alloc_conf;
    if (!*settings && *event->alloc_conf) {
        settings = event->alloc_conf;
        // If that asks for them already, this may be a release that does not read it.
        if (!strstr(settings, OPTION ":True"))
            variable = "PYTORCH_ALLOC_CONF";
    }
    if (event->expandable || strstr(settings, "cudaMallocAsync"))
        return "";
    const char *others = other_options(settings, kept);
    const char *quote = strpbrk(others, " []<>") ? "'" : "";
    return arena_format(kept,
                        " With PyTorch, set this before the program starts:\n"
                        "    export %s=%s%s" OPTION ":True%s",
                        variable, quote, others, quote);
}
