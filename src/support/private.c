// The whole of libgpuleak_private.so. See libraries.h.
#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include "support/libraries.h"

static int walk_stack(void **addresses, int capacity, bool cached) {
    if (cached)
        return unw_backtrace(addresses, capacity);

    unw_flush_cache(unw_local_addr_space, 0, 0);
    unw_context_t context;
    unw_cursor_t cursor;
    if (unw_getcontext(&context) != 0 || unw_init_local(&cursor, &context) != 0)
        return 0;
    int count = 0;
    unw_word_t address = 0;
    while (count < capacity && unw_step(&cursor) > 0 &&
           unw_get_reg(&cursor, UNW_REG_IP, &address) == 0)
        addresses[count++] = (void *)address;
    return count;
}

__attribute__((visibility("default"))) const private_libraries gpuleak_private_libraries = {
#define PROVIDE(name) .name = cJSON_##name,
    JSON_FUNCTIONS(PROVIDE)
#undef PROVIDE
        .backtrace = walk_stack,
};
