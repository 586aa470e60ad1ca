#include "hooks/census.h"

#include "allocators/jax.h"
#include "hooks/record.h"
#include "ledger/ledger.h"
#include "ledger/tape.h"
#include "runs/checkpoints.h"
#include "support/blind_spots.h"
#include "support/settings.h"

uint32_t census_site(int device, const python_frame *frames, size_t depth) {
    site_frame *stack[PYTHON_MOST_FRAMES];
    bool is_whole = device < MOST_DEVICES;
    for (size_t i = 0; is_whole && i < depth; i++)
        is_whole = (stack[i] = frame_intern(false, frames[i].file, frames[i].function,
                                            (uint64_t)frames[i].line));
    const site *place =
        is_whole ? site_intern(array_kind(ALLOCATOR_jax, device), stack, depth) : NULL;
    if (!place)
        blind_spot_no_memory();
    return place ? place->id : 0;
}

// It may be a block of its own, perhaps a mapped one, or another library may have lent it.
static bool is_counted(uint64_t address, uint32_t site_id) {
    table_value known;
    return (site_at(site_id)->kind.memory == MEMORY_DEVICE && jax_arena_is_off()) ||
           table_find(ledger_table(LAYER_TENSORS), address, &known) ||
           (table_find(ledger_table(LAYER_BLOCKS), address, &known) &&
            !role_is(site_at(known.site)->kind.role, POOL_BACKING));
}

bool census_found(uint64_t address, uint64_t size, uint32_t site_id) {
    if (!address || !site_id || !settings_watching() || is_counted(address, site_id))
        return false;
    record_enter(LAYER_CENSUS, address, size, site_id);
    return true;
}

bool census_moved(uint64_t from, uint64_t to) {
    table_value allocation;
    if (!ledger_remove(LAYER_CENSUS, from, &allocation) || !to || is_counted(to, allocation.site))
        return false;
    ledger_add(LAYER_CENSUS, to, allocation);
    return true;
}

// A window ends only here. The order within a census means nothing, and would look like growth.
void census_done(int device, int64_t unseen) {
    site_kind kind = array_kind(ALLOCATOR_jax, device);
    tape_note_census(gauge_index(kind.memory, kind.device));
    ledger_skip_work(kind.memory, kind.device, unseen);
    if (ledger_window_is_over(kind.memory, kind.device))
        checkpoints_end_window(kind.memory, kind.device, 0, 0);
}
