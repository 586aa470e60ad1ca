#include "hooks/routes.h"

#include <stdatomic.h>
#include <string.h>

#include "driver/figures.h"
#include "hooks/driver.h"
#include "support/blind_spots.h"
#include "support/libraries.h"
#include "support/settings.h"
#include "support/thread_local.h"

#define AS_ID(name, ...) HOOK_##name,
enum { DRIVER_HOOKS(AS_ID) HOOK_COUNT };

// A name may be looked up in several libraries: the driver, a stub, an interposer. Each answer has
// a hook of its own for good, so that a pointer never changes its meaning once it is handed out.
// The exported hooks keep their own pointers, or a second interposer that gets our hook back from
// its dlsym would be called again by that hook.
#define EACH_ANSWER(X, ...) \
    X(0, __VA_ARGS__)       \
    X(1, __VA_ARGS__) X(2, __VA_ARGS__) X(3, __VA_ARGS__) X(4, __VA_ARGS__) X(5, __VA_ARGS__)
enum { MOST_ANSWERS = 6 };
static _Atomic(void *) looked_up[HOOK_COUNT][MOST_ANSWERS];

// Only the outermost hook counts, should the driver or another interposer call a second one.
static THREAD_LOCAL bool inside_hook;

// clang-format off
#define DEFINE_HANDED_OUT(answer, name, parameters, arguments) \
    static CUresult handed_out_##answer##name parameters { \
        return through_##name(looked_up[HOOK_##name][answer], UNWRAP arguments); \
    }
#define DEFINE_HOOK(name, lookup_name, since, per_thread, handler, parameters, arguments) \
    __attribute__((noinline)) \
    static CUresult through_##name(__typeof__(name) *real, UNWRAP parameters) { \
        if (inside_hook || !settings_watching()) \
            return real arguments; \
        inside_hook = true; \
        CUresult result = handler(real, UNWRAP arguments); \
        inside_hook = false; \
        return result; \
    } \
    EXPORTED CUresult name parameters { \
        return DRIVER_CALL(name, through_##name(function, UNWRAP arguments), \
                           CUDA_ERROR_NOT_INITIALIZED); \
    } \
    EACH_ANSWER(DEFINE_HANDED_OUT, name, parameters, arguments)
DRIVER_HOOKS(DEFINE_HOOK)

#define AS_HANDED_OUT(answer, name) (void *)handed_out_##answer##name,
#define AS_ROW(name, lookup_name, since, per_thread, ...) \
    {#name, lookup_name, since, per_thread, (void *)name, {EACH_ANSWER(AS_HANDED_OUT, name)}},
// clang-format on

static const struct {
    const char *exported_name;
    const char *lookup_name;
    int since;
    bool per_thread;
    void *exported;
    void *handed_out[MOST_ANSWERS];
} rows[HOOK_COUNT] = {DRIVER_HOOKS(AS_ROW)};

static void *wrap(int id, void *real) {
    if (!real || real == rows[id].exported)
        return real;
    for (int answer = 0; answer < MOST_ANSWERS; answer++) {
        void *known = NULL;
        if (real == rows[id].handed_out[answer] ||
            atomic_compare_exchange_strong(&looked_up[id][answer], &known, real) || known == real)
            return rows[id].handed_out[answer];
    }
    blind_spot_warn(UNJUDGED,
                    "%s was looked up in more than %d libraries, and the later ones are not "
                    "watched. Load the CUDA driver once.",
                    rows[id].lookup_name, MOST_ANSWERS);
    return real;
}

static int find_exported(const char *name) {
    for (int id = 0; id < HOOK_COUNT; id++)
        if (strcmp(rows[id].exported_name, name) == 0)
            return id;
    return -1;
}

bool routes_is_hooked(const char *exported_name) {
    return find_exported(exported_name) >= 0;
}

void *routes_wrap(const char *exported_name, void *real) {
    return wrap(find_exported(exported_name), real);
}

// Rows of one name stand oldest first, and the per-thread form after the plain one.
static int find_for_lookup(const char *name, int version, cuuint64_t flags) {
    bool per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    int found = -1;
    for (int id = 0; id < HOOK_COUNT; id++)
        if (rows[id].since <= version && (per_thread || !rows[id].per_thread) &&
            strcmp(rows[id].lookup_name, name) == 0)
            found = id;
    return found;
}

// A CUDA newer than this may give a name a new signature, which our hook would garble.
enum { NEWEST_KNOWN_VERSION = 13000 };

// `as_known` is what the driver gives for the newest version that we know.
static void wrap_lookup(int id, void **found, const void *as_known) {
    if (*found == as_known)
        *found = wrap(id, *found);
    else if (*found)
        blind_spot_warn(UNJUDGED,
                        "This CUDA has a new form of %s, which is not watched. Update "
                        "gpuleak.",
                        rows[id].lookup_name);
}

CUresult on_first_lookup(__typeof__(cuGetProcAddress) *real, const char *name, void **found,
                         int version, cuuint64_t flags) {
    libraries_load();
    CUresult result = real(name, found, version, flags);
    int id = result == CUDA_SUCCESS ? find_for_lookup(name, version, flags) : -1;
    if (id >= 0) {
        void *as_known = *found;
        if (version > NEWEST_KNOWN_VERSION)
            real(name, &as_known, NEWEST_KNOWN_VERSION, flags);
        wrap_lookup(id, found, as_known);
    }
    return result;
}

CUresult on_lookup(__typeof__(cuGetProcAddress_v2) *real, const char *name, void **found,
                   int version, cuuint64_t flags, CUdriverProcAddressQueryResult *status) {
    libraries_load();
    CUresult result = real(name, found, version, flags, status);
    int id = result == CUDA_SUCCESS ? find_for_lookup(name, version, flags) : -1;
    if (id >= 0) {
        void *as_known = *found;
        if (version > NEWEST_KNOWN_VERSION)
            real(name, &as_known, NEWEST_KNOWN_VERSION, flags, NULL);
        wrap_lookup(id, found, as_known);
    }
    return result;
}

// It precedes every allocation of a program that links the driver.
CUresult on_init(__typeof__(cuInit) *real, unsigned flags) {
    libraries_load();
    CUresult result = real(flags);
    figures_prepare();
    return result;
}
