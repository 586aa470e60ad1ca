// Hooks on the dynamic loader. dlopen is left alone: wrapping it would change whose RUNPATH is
// searched.
#include <dlfcn.h>

#include "hooks/record.h"
#include "hooks/routes.h"
#include "stack/native.h"
#include "support/libraries.h"
#include "support/loaded.h"
#include "support/settings.h"

#ifndef __x86_64__
#error "gpuleak's dlsym hook is written for x86-64"
#endif

typedef void *dlsym_function(void *handle, const char *name);

// Sanitizers call dlsym before they are ready, so the path for other people's names calls nothing
// that they intercept, and is not instrumented.
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))

BEFORE_SANITIZERS static dlsym_function *real_dlsym(void) {
    static _Atomic(dlsym_function *) known;
    if (!known)
        known = (dlsym_function *)dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
    return known;
}

static void *find_hooked(void *handle, const char *name) {
    // A library handle never finds our exports, but the global scope does, with no driver behind.
    bool global = handle == RTLD_DEFAULT;
    void *driver_function = global ? loaded_find_function(name).address : NULL;
    if (settings_watching() && (driver_function || !global))
        libraries_load();
    if (global && !driver_function)
        return real_dlsym()(RTLD_NEXT, name); // Fails, and leaves dlerror its message.
    void *found = real_dlsym()(handle, name);
    return settings_watching() ? routes_wrap(name, found) : found;
}

BEFORE_SANITIZERS __attribute__((used)) static dlsym_function *choose_dlsym(void *handle,
                                                                            const char *name) {
    // RTLD_NEXT is an interposer asking for the real thing, which only its own address can find.
    bool ours = handle != RTLD_NEXT && name[0] == 'c' && name[1] == 'u' && routes_is_hooked(name);
    return ours ? find_hooked : real_dlsym();
}

// dlsym finds its caller by the return address, for RTLD_NEXT and RTLD_DEFAULT. Only a jump keeps
// that address, and C cannot promise a jump.
__asm__(".pushsection .text\n"
        ".globl dlsym\n"
        ".type dlsym, @function\n"
        "dlsym:\n"
        "    .cfi_startproc\n"
        "    endbr64\n"
        "    sub $24, %rsp\n"
        "    .cfi_adjust_cfa_offset 24\n"
        "    mov %rdi, (%rsp)\n"
        "    mov %rsi, 8(%rsp)\n"
        "    call choose_dlsym\n"
        "    mov (%rsp), %rdi\n"
        "    mov 8(%rsp), %rsi\n"
        "    add $24, %rsp\n"
        "    .cfi_adjust_cfa_offset -24\n"
        "    jmp *%rax\n"
        "    .cfi_endproc\n"
        ".size dlsym, . - dlsym\n"
        ".popsection\n");

EXPORTED int dlclose(void *handle) {
    static _Atomic(int (*)(void *)) real;
    if (!real)
        real = (int (*)(void *))real_dlsym()(RTLD_NEXT, "dlclose");
    uint64_t unloaded = loaded_count().unloads;
    int result = real(handle);
    if (loaded_count().unloads != unloaded)
        native_forget_unloaded();
    return result;
}
