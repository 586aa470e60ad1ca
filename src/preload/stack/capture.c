#include "stack/capture.h"

#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "ledger/ledger.h"
#include "ledger/threads.h"
#include "stack/native.h"
#include "stack/pools.h"
#include "stack/workspace.h"
#include "support/fence.h"
#include "support/thread_local.h"

static HOT_DATA python_reader python;
static HOT_DATA atomic_bool reading_python;
static const void *interpreter_code;
static THREAD_LOCAL const graph_node *current_node;

enum { SMALL_CACHE_BITS = 10 };

// From a key of raw addresses to its site, so that frames are named only the first time. An entry
// is the key's high bits above the site's ID, and the key's low bits choose the entry. The small
// cache spares a step's few sites a page each in the large one.
static _Atomic uint64_t small_cache[1 << SMALL_CACHE_BITS];
static _Atomic uint64_t large_cache[1 << 16];

#define ENTRY(cache, key) (&(cache)[(key) % (sizeof(cache) / sizeof *(cache))])

enum { ID_MASK = (1 << SITE_ID_BITS) - 1 };

static inline uint32_t recall(_Atomic uint64_t *entry, uint64_t key) {
    // Acquire: pairs with the release in remember, so that the site behind the ID is visible.
    uint64_t cached = atomic_load_explicit(entry, memory_order_acquire);
    return RARELY((cached ^ key) > ID_MASK) ? 0 : cached & ID_MASK;
}

static void remember(_Atomic uint64_t *entry, uint64_t key, uint32_t id) {
    atomic_store_explicit(entry, (key & ~(uint64_t)ID_MASK) | id, memory_order_release);
}

typedef struct {
    site_frame *frames[SITE_MOST_FRAMES];
    size_t depth;
    bool failed;
    named_place *named; // The thread's.
    uint64_t place;     // Of the Python frame that is being named.
} frame_list;

static void append(frame_list *list, site_frame *next) {
    list->failed |= !next;
    if (next && list->depth < SITE_MOST_FRAMES)
        list->frames[list->depth++] = next;
}

// A new stack is nearly all old frames, and finding a line and hashing a path are slow.
static bool append_known(uint64_t place, void *context) {
    frame_list *list = context;
    const named_place *known = &list->named[place % NAMED_PLACES];
    list->place = place;
    if (known->place != place || !known->frame)
        return false;
    append(list, known->frame);
    return true;
}

static void append_python(const char *file, const char *function, int line, void *context) {
    frame_list *list = context;
    site_frame *frame = frame_intern(false, file, function, (uint64_t)line);
    list->named[list->place % NAMED_PLACES] = (named_place){list->place, frame};
    append(list, frame);
}

// Each new model's nodes are numbered on, as in dense_7/MatMul_1, and are still the same code.
static void append_node(frame_list *list, const graph_node *node) {
    char name[256];
    size_t length = 0;
    bool is_number = false;
    for (size_t at = 0; at < node->length && length < sizeof name - 1; at++) {
        size_t digit = at + (node->name[at] == '_');
        is_number = (is_number || digit > at) && digit < node->length && node->name[digit] >= '0' &&
                    node->name[digit] <= '9';
        if (!is_number)
            name[length++] = node->name[at];
    }
    name[length] = '\0';
    append(list, frame_intern(false, node->file, name, 0));
}

static uint64_t node_key(uint64_t key, const graph_node *node) {
    uint64_t word = 0;
    size_t at = 0;
    for (; at + sizeof word <= node->length; at += sizeof word) {
        memcpy(&word, node->name + at, sizeof word);
        key = hash_word(key, word);
    }
    for (word = 0; at < node->length; at++)
        word = word << 8 | (unsigned char)node->name[at];
    return hash_word(key, word);
}

// Kept out of line so that the usual path does not carry its large frame.
__attribute__((noinline)) static uint32_t describe(site_kind kind, const native_stack *native,
                                                   const python_reader *reader, uint32_t borrowed) {
    frame_list list = {.named = this_thread->named};
    int native_depth =
        native ? native_describe(native, reader ? interpreter_code : NULL, list.frames) : 0;
    if (native_depth < 0)
        return 0;
    list.depth = (size_t)native_depth;
    if (native && role_is(kind.role, FROM_DRIVER))
        kind = pools_settle(kind, list.frames, list.depth, native);
    if (native && kind.role == ROLE_TENSOR && kind.memory == MEMORY_DEVICE &&
        workspace_is_on(native))
        kind.role = ROLE_WORKSPACE;
    if (kind.role == ROLE_ARRAY && current_node)
        append_node(&list, current_node);
    if (reader)
        reader->visit(append_known, append_python, &list);
    for (size_t i = 0; borrowed && i < site_at(borrowed)->depth; i++)
        append(&list, site_at(borrowed)->frames[i]);
    uint32_t known = sites_count();
    const site *found = list.failed ? NULL : site_intern(kind, list.frames, list.depth);
    if (sites_count() != known && !role_is(kind.role, POOL_BACKING))
        ledger_note_new_site(kind.memory, kind.device);
    return found ? found->id : 0;
}

// `workspace_size` is the size of a tensor that could be a workspace, or zero.
__attribute__((noinline)) static uint32_t look_further(uint64_t key, site_kind kind,
                                                       const native_stack *native, bool in_python,
                                                       uint32_t borrowed, uint64_t workspace_size) {
    // By other bits, or two keys that drive each other out of one cache might do so in both.
    _Atomic uint64_t *in_large = ENTRY(large_cache, key >> SMALL_CACHE_BITS);
    uint32_t found = recall(in_large, key);
    if (!found) {
        if (workspace_size && workspace_is_asking())
            kind.role = ROLE_WORKSPACE;
        found = describe(kind, native, in_python ? &python : NULL, borrowed);
        remember(in_large, key, found);
    }
    remember(ENTRY(small_cache, key), key, found);
    return found;
}

static inline uint32_t look_up(thread_record *self, site_kind kind, const native_stack *native,
                               uint32_t borrowed, uint64_t workspace_size) {
    uint64_t frames = RARELY(!reading_python) ? 0 : python_key(&python, &self->chains);
    uint64_t key = site_kind_hash(frames + HASH_SEED + borrowed, kind);
    if (native)
        key = native_key(hash_word(key, pools_is_filling()), native);
    if (kind.role == ROLE_ARRAY && current_node)
        key = node_key(key, current_node);
    // Only the native stack tells a workspace from a tensor. Its depth stands in for it here, so
    // that a model whose layers have such a size is unwound once, and not in every step.
    if (RARELY(workspace_size))
        key = hash_word(hash_word(key, workspace_size), (uintptr_t)__builtin_frame_address(0));
    uint32_t found = recall(ENTRY(small_cache, key), key);
    return RARELY(!found) ? look_further(key, kind, native, frames, borrowed, workspace_size)
                          : found;
}

static inline uint32_t capture(site_kind kind, native_stack *native, uint32_t borrowed,
                               uint64_t workspace_size) {
    thread_record *self = threads_self();
    if (!self)
        return 0;
    // Either look_up sees that reading has stopped, or capture_stop_python sees this flag.
    fence_raise(&self->capturing);
    if (native)
        native_capture(native, NATIVE_MOST_FRAMES);
    uint32_t found = look_up(self, kind, native, borrowed, workspace_size);
    fence_lower(&self->capturing);
    return found;
}

uint32_t capture_site(site_kind kind, uint64_t size, uint32_t borrowed) {
    bool suspect =
        kind.role == ROLE_TENSOR && kind.memory == MEMORY_DEVICE && workspace_could_be(size);
    return capture(kind, NULL, borrowed, suspect ? size : 0);
}

__attribute__((noinline)) uint32_t capture_site_with_native(site_kind kind, uint32_t borrowed) {
    native_stack native;
    return capture(kind, &native, borrowed, 0);
}

void capture_within(const graph_node *node) {
    current_node = node;
}

bool capture_is_python_thread(void) {
    return reading_python && python.thread_state();
}

void capture_selves(python_self found[PYTHON_MOST_SELVES]) {
    thread_record *self = threads_self();
    if (!self)
        return;
    fence_raise(&self->capturing);
    if (reading_python)
        python.selves(found);
    fence_lower(&self->capturing);
}

python_reader *capture_start_python(const python_reader *reader, const void *interpreter) {
    interpreter_code = interpreter;
    python = *reader;
    reading_python = true;
    return &python;
}

void capture_stop_python(void) {
    reading_python = false;
    fence_all_threads();
    int patience_ms = 2000; // A thread stopped by a debugger must not hang the exit.
    for (thread_record *thread = threads_first(); thread; thread = thread->next)
        for (; atomic_load(&thread->capturing) && patience_ms > 0; patience_ms--)
            usleep(1000);
}
