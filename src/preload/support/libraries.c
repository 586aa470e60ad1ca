#include "support/libraries.h"

#include <dlfcn.h>
#include <stdatomic.h>

#include "support/blind_spots.h"
#include "support/fence.h"
#include "support/loaded.h"
#include "support/settings.h"

static _Atomic(const private_libraries *) loaded;
static atomic_bool failed;

// No lock and no once-flag: a thread waiting on one here could be holding the loader's lock. Two
// threads that both open the library get the same table.
void libraries_load(void) {
    if (libraries() || atomic_load(&failed))
        return;
    fence_prepare();
    loaded_hold_forks();
    void *library = dlopen(settings_home_file("libgpuleak_private.so").text, RTLD_NOW | RTLD_LOCAL);
    loaded_release_forks();
    const private_libraries *table = library ? dlsym(library, "gpuleak_private_libraries") : NULL;
    if (table)
        atomic_store_explicit(&loaded, table, memory_order_release); // Pairs with libraries().
    else if (!atomic_exchange(&failed, true))
        blind_spot_warn(UNJUDGED, "Native stacks cannot be recorded: %s. Install gpuleak again.",
                        dlerror());
}

const private_libraries *libraries(void) {
    return atomic_load_explicit(&loaded, memory_order_acquire);
}
