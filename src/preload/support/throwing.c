#include "support/throwing.h"

#include <stdint.h>
#include <string.h>
#include <unwind.h>

#include "support/thread_local.h"

typedef struct watched_call {
    struct watched_call *outer;
    void (*on_throw)(void *context, bool is_out_of_memory);
    void *context;
} watched_call;

static THREAD_LOCAL watched_call *innermost;

// By the Itanium ABI, a C++ exception's type is ten words before the part that the unwinder sees.
static bool is_out_of_memory(_Unwind_Exception_Class language, struct _Unwind_Exception *thrown) {
    if (language != UINT64_C(0x474e5543432b2b00)) // "GNUCC++"
        return false;
    const char *const *type = ((const char *const *const *)thrown)[-10];
    return strstr(type[1], "out_of_memory") || strstr(type[1], "OutOfMemory");
}

// The unwinder calls this for throwing_call's frame: as it looks for a handler, and as it leaves.
__attribute__((used)) _Unwind_Reason_Code throwing_personality(int version, _Unwind_Action actions,
                                                               _Unwind_Exception_Class language,
                                                               struct _Unwind_Exception *thrown) {
    (void)version;
    if (actions & _UA_CLEANUP_PHASE) {
        const watched_call *left = innermost;
        innermost = left->outer;
        left->on_throw(left->context, is_out_of_memory(language, thrown));
    }
    return _URC_CONTINUE_UNWIND;
}

__attribute__((noinline)) void throwing_call(void (*call)(void *context),
                                             void (*on_throw)(void *context, bool is_out_of_memory),
                                             void *context) {
    __asm__ volatile(".cfi_personality 0x1b, throwing_personality"); // A 32-bit relative address.
    watched_call watched = {innermost, on_throw, context};
    innermost = &watched;
    call(context);
    innermost = watched.outer;
}
