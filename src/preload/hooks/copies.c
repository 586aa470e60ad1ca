#include "hooks/copies.h"

#include "base/files.h"
#include "base/hash.h"
#include "hooks/real.h"
#include "support/loaded.h"

enum { PAGE_BITS = 12, SLOTS = 1 << 10, MOST_PROBES = 16 };

// By the name and the caller's page. A slot's key is set once, and then its answer, which is zero
// until then and has `is_foreign` in its top bit. Each word stands alone, so none orders anything.
static struct {
    _Atomic uint64_t key;
    _Atomic uint64_t answer;
} slots[SLOTS];

RARE_PATH static real_copy look_up(const char *name, const char *home, const void *caller) {
    loaded_module calling = {0};
    loaded_module defining;
    loaded_find_module(caller, &calling);
    void *at_home = NULL;
    for (void *each = NULL; (each = loaded_find_function_after(name, each).address) &&
                            loaded_find_module(each, &defining);) {
        bool is_home = files_name_begins(defining.path, home);
        if (calling.path && defining.bias == calling.bias)
            return (real_copy){each, !is_home};
        at_home = is_home && !at_home ? each : at_home;
    }
    _Atomic(void *) unused;
    return (real_copy){at_home ? at_home : real_find(&unused, name), !at_home};
}

real_copy copies_find(const char *name, const char *home, const void *caller) {
    uint64_t key = hash_word(hash_word(HASH_SEED, (uintptr_t)name), (uintptr_t)caller >> PAGE_BITS);
    key |= UINT64_C(1) << 63;
    for (size_t probe = 0; probe < MOST_PROBES; probe++) {
        __typeof__(*slots) *slot = &slots[(key + probe) % SLOTS];
        uint64_t seen = atomic_load_explicit(&slot->key, memory_order_relaxed);
        if (RARELY(!seen) && atomic_compare_exchange_strong(&slot->key, &seen, key))
            seen = key;
        if (RARELY(seen != key))
            continue;
        uint64_t answer = atomic_load_explicit(&slot->answer, memory_order_relaxed);
        if (USUALLY(answer)) // NOLINTNEXTLINE(*-no-int-to-ptr)
            return (real_copy){(void *)(uintptr_t)(answer << 1 >> 1), answer >> 63};
        real_copy found = look_up(name, home, caller);
        slot->answer = (uintptr_t)found.function | (uint64_t)found.is_foreign << 63;
        return found;
    }
    return look_up(name, home, caller);
}

void *copies_at_home(const char *name, const char *home) {
    real_copy any = loaded_find_function(name).address ? look_up(name, home, NULL) : (real_copy){0};
    return any.is_foreign ? NULL : any.function;
}
