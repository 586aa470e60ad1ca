#include "advice/unheld.h"

#include <string.h>

#include "advice/frameworks.h"

enum { MOST_NAMED_PROCESSES = 64 };

static const char *for_orphan(const report_process *process, arena *kept) {
    const char *cause =
        process->inherited
            ? "A forked child keeps its dead parent's memory alive. Have it exit with its parent "
              "(prctl PR_SET_PDEATHSIG), or start it with multiprocessing's 'spawn' method."
            : "Have the run wait for the processes that it starts, and end them if it is stopped.";
    if (process->running.count == 0)
        return arena_format(
            kept, "%s %s", process->killed ? "--kill-orphans has ended it." : "It has ended since.",
            cause);
    const char *pids = "";
    for (size_t i = 0; i < process->running.count && i < MOST_NAMED_PROCESSES; i++)
        pids = arena_format(kept, "%s %lld", pids, (long long)process->running.items[i]);
    return arena_format(kept, "End it, or let --kill-orphans do so:\n    kill -KILL%s\n%s", pids,
                        cause);
}

// A framework's allocator gives a stack of Python frames. The driver's blocks have native ones too.
static bool is_tensors(const report_finding *finding) {
    frame_list frames =
        finding->allocated_inside.count ? finding->allocated_inside : finding->allocated_at;
    const char *module = frames.count ? frames.items->module : "";
    return !module || strstr(module, "/libc10") || strstr(module, "/libtorch");
}

static const char *for_tensors(const report_finding *finding, bool grows) {
    frame_list frames = finding->allocated_inside;
    if (!grows)
        return "No Python object leads to these tensors: they are held in C++";
    ARRAY_EACH (frame, frames) {
        const framework *own = framework_of(frame->file);
        if (own && own->session_file && strstr(frame->file, own->session_file))
            return own->unheld_in_session;
    }
    const framework *own = frames.count ? framework_of(frames.items->file) : NULL;
    return own ? own->unheld
               : "No Python object leads to these tensors, so they are held in C++. A framework "
                 "keeps them for a graph or a callback that refers to itself, in its caches, and "
                 "behind a DLPack capsule. See which of those this line's result goes into";
}

static const char FOR_GLIBC[] =
    "This is free, but lies between blocks that stay, so glibc has not given it back. "
    "Call malloc_trim(0) now and then, such as every hundred steps. From Python:\n"
    "    ctypes.CDLL(None).malloc_trim(0)\n"
    "If many threads allocate, start the job with MALLOC_ARENA_MAX=1.";

static const char *for_copied_pages(const char *longest, arena *kept) {
    return arena_format(
        kept,
        "To read a Python object is to change its count of references, so a forked "
        "worker copies each page that it reads one from. Keep the data set in a few "
        "NumPy arrays or tensors, in place of a list of dicts, strings or "
        "numbers.%s%s%s",
        *longest ? " The longest collection here is `" : "", longest, *longest ? "`." : "");
}

// Ends the sentence. A process for each run is no help within one.
static const char *or_else(const report_finding *finding, const char *advice, arena *kept) {
    bool is_between_runs = finding->verdict == VERDICT_LEAK && !finding->within_run;
    return arena_format(kept, "%s%s.", advice,
                        is_between_runs ? ", or give each run a process of its own" : "");
}

const char *unheld_advice(const report_finding *finding, arena *kept) {
    bool grows = finding->verdict == VERDICT_LEAK;
    const char *unless_kept = grows ? NULL : "Nothing to change: later work uses it.";
    switch (finding->holder) {
    case HOLDER_OBJECT:
        break;
    case HOLDER_PARTS:
        return "Several parts of this object keep gaining memory. Take out what is added to it "
               "once that has served, or start from a fresh copy each time.";
    case HOLDER_NEW_EACH_TIME:
        if (finding->among_tests && !finding->gc_helps)
            return "Each test, or class of tests, keeps what this line made for it. Delete it in "
                   "the matching teardown, such as tearDownClass.";
        return finding->gc_helps
                   ? "What this line allocates ends up in a different reference "
                     "cycle each time. Call gc.collect() between models, never in each step."
                   : "What this line allocates gets a new holder each time. Let go "
                     "of each once it has served.";
    case HOLDER_MANY:
        return finding->memory == MEMORY_HOST
                   ? "Each of these holders keeps gaining a little. Keep only what is read later."
                   : "The total keeps rising, and no one holder or line explains it. This stack "
                     "added the most.";
    case HOLDER_UNSEARCHED:
        return "No search for its holder was completed. Call gpuleak.why() where it has piled up, "
               "to see what holds it.";
    case HOLDER_NATIVE_PROGRAM:
        return grows ? "Free it once it is no longer needed: nothing does."
                     : "Free it before its run ends, unless later runs need it.";
    case HOLDER_EXTENSION:
        if (is_tensors(finding))
            return or_else(finding, for_tensors(finding, grows), kept);
        return grows ? or_else(
                           finding,
                           "No Python object explains this memory, so the native code on its "
                           "stack has not freed it. Look for that library's close or destroy call",
                           kept)
                     : "No Python object explains this memory: the native code on its stack keeps "
                       "it.";
    case HOLDER_STREAM_WORKSPACE:
        return unless_kept ? unless_kept
                           : "PyTorch keeps a cuBLAS workspace for every CUDA stream that has "
                             "multiplied matrices. Reuse one stream, or from time to time, "
                             "once no CUDA graph is left that may use one, call:\n    "
                             "torch._C._cuda_clearCublasWorkspaces()";
    case HOLDER_HANDLE:
        return unless_kept ? unless_kept
                           : "Handles are made and never destroyed. Reuse one. Frameworks keep one "
                             "for each live thread, so end the threads whose work is done.";
    case HOLDER_PROCESS_GROUP:
        return unless_kept ? unless_kept
                           : "Process groups are made and never destroyed. Reuse one, or pass each "
                             "to torch.distributed.destroy_process_group() once it has served.";
    case HOLDER_PLAN_CACHE:
        return unless_kept ? unless_kept
                           : "PyTorch keeps a cuFFT plan for each size that it has transformed, "
                             "and empty_cache() frees none. Limit them, before the loop:\n"
                             "    torch.backends.cuda.cufft_plan_cache.max_size = 16";
    case HOLDER_STREAMS:
        return "Streams from this line pile up as the memory does. Reuse one, or destroy each.";
    case HOLDER_KERNELS:
        return "A library compiles kernels for each new shape at this line, and keeps them. Pad "
               "the inputs to a few sizes.";
    case HOLDER_GRAPHS:
        return "Graphs from this line pile up as the memory does. Destroy each once it will not "
               "be launched again.";
    case HOLDER_MODULES:
        return "Modules that this line loads pile up as the memory does. Load each kernel once, "
               "with what varies as an argument, or unload those that will not run again.";
    case HOLDER_POOLS:
        return "Memory pools from this line pile up, each with its cache. Reuse one, or destroy "
               "each with cudaMemPoolDestroy().";
    case HOLDER_CONTEXTS:
        return "Contexts from this line pile up as the memory does. Use the primary context, or "
               "destroy each.";
    case HOLDER_UNSEEN:
        return or_else(
            finding,
            "The driver's figure for this process keeps rising, by a route that gpuleak does "
            "not see, such as a library that was opened with RTLD_DEEPBIND. Look for a missing "
            "close or destroy call",
            kept);
    case HOLDER_PROCESS:
        return for_orphan(&finding->process, kept);
    case HOLDER_COPIED_PAGES:
        return for_copied_pages(finding->longest_collection, kept);
    case HOLDER_MALLOC:
        return "Native code has this from malloc, and no Python object that grew accounts for it. "
               "A host profiler gives the line:\n"
               "    heaptrack python SCRIPT";
    case HOLDER_GLIBC:
        return FOR_GLIBC;
    case HOLDER_MAPPINGS:
        return "This is from mmap and not from malloc: threads' stacks, compiled code, or an "
               "allocator of its own, such as Arrow's. A host profiler gives the line:\n"
               "    memray run --native SCRIPT";
    }
    return "";
}
