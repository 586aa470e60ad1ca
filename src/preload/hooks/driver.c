#include "hooks/driver.h"

#include <stdlib.h>

#include "hooks/block_notes.h"
#include "hooks/segments.h"
#include "runs/books.h"

static atomic_bool exiting;

static void note_exit(void) {
    books_take(); // While there is still a context.
    exiting = true;
}

bool driver_is_exiting(void) {
    return exiting;
}

CUresult driver_record(CUresult result, ledger_layer layer, uint64_t key, uint64_t size,
                       site_kind kind) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY && kind.memory == MEMORY_DEVICE)
        record_out_of_memory(size, kind, driver_space(kind.device));
    if (result != CUDA_SUCCESS)
        return result;

    // The driver has given this key out again, so its last owner was freed in a way we do not see.
    table_value stale;
    ledger_remove(layer, key, &stale);
    record_allocation(layer, key, size, kind);
    segments_note(layer, key);
    block_notes_add(layer, key);
    if (kind.device >= 0 && kind.device < MOST_DEVICES && devices_is_new(kind.device)) {
        // Registered after the CUDA runtime's own handler, so it runs before that one.
        atexit(note_exit);
        char uuid[UUID_TEXT_SIZE];
        devices_record_space(kind.device, driver_space(kind.device),
                             driver_uuid(kind.device, uuid));
    }
    return result;
}
