#include "judge/replay/profiles.h"

static memory_failure *latest_failure(const process *one) {
    return one->failures.count ? &one->failures.items[one->failures.count - 1] : NULL;
}

// A row replaces the site's earlier one.
bool profiles_add_rows(process *one, gauge *total, const peak_record *told) {
    if (told->failed && !latest_failure(one))
        return false;
    profile *held = told->failed ? &latest_failure(one)->in_use : &total->peak;
    held->told = *told;
    held->told.rows = (integer_list){0};
    held->site = process_site_index(one, told->site);
    held->row_by_site.owner = one->kept;
    EACH_ROW (row, told->rows, PEAK_COLUMNS) {
        size_t site = process_site_index(one, row[PEAK_SITE]);
        if (site == NO_INDEX)
            return false;
        size_t index = index_map_claim(&held->row_by_site, site, held->rows.count);
        if (index == held->rows.count)
            (void)ARENA_APPEND(one->kept, held->rows);
        held->rows.items[index] = (profile_row){
            .site = site,
            .bytes = larger(row[PEAK_BYTES], 0),
            .blocks = larger(row[PEAK_COUNT], 1),
            .freed_in_pass = larger(row[PEAK_FREED_IN_PASS], 0),
            .freed_before = larger(row[PEAK_FREED_BEFORE], 0),
            .below = row[PEAK_BELOW],
            .is_backward = row[PEAK_IS_BACKWARD],
        };
    }
    return told->rows.count % PEAK_COLUMNS == 0;
}

// The search that saw the most of a site is the one to go by.
static bool note_kinds(process *one, integer_list rows) {
    EACH_ROW (row, rows, 2 + SEARCHED_KINDS) {
        size_t site = process_site_index(one, row[0]);
        alloc_site *place = site == NO_INDEX ? NULL : &one->sites.items[site];
        if (place && row[1] >= place->kinds_whole) {
            place->kinds_whole = row[1];
            memcpy(place->kinds, row + 2, sizeof place->kinds);
        }
    }
    return rows.count % (2 + SEARCHED_KINDS) == 0;
}

static void note_saving(process *one, const saving_record *told) {
    saving_list *list = one->savings_are_failures ? &latest_failure(one)->savings : &one->savings;
    saving *item = ARENA_APPEND(one->kept, *list);
    *item = (saving){.held_by = told->held_by,
                     .remedy = *told->remedies.items,
                     .bytes = told->bytes,
                     .is_graph = told->graph};
    ARRAY_EACH (id, told->sites)
        *ARENA_APPEND(one->kept, item->site_ids) = *id;
}

// The agent may name a site that no record has yet, so its words are kept by the ID.
static site_words *words_for(process *one, int64_t id) {
    one->words_by_id.owner = one->kept;
    size_t index = index_map_claim(&one->words_by_id, (uint64_t)id, one->words.count);
    if (index == one->words.count)
        ARENA_APPEND(one->kept, one->words)->module = "";
    return &one->words.items[index];
}

bool profiles_note(process *one, const record *entry) {
    if (entry->type == record_type_kinds)
        return note_kinds(one, entry->kinds.rows);
    if (entry->type == record_type_rounding)
        EACH_ROW (row, entry->rounding.rows, 3)
            if (row[2] > 0 && row[2] < row[1])
                words_for(one, row[0])->rounding = (double)row[2] / (double)row[1];
    if (entry->type == record_type_savings) {
        one->savings_are_failures = entry->savings.failed && latest_failure(one);
        one->savings = entry->savings.failed ? one->savings : (saving_list){0};
        one->weight_copies = entry->savings.copies;
    }
    if (entry->type == record_type_saving && entry->saving.remedies.count)
        note_saving(one, &entry->saving);
    if (entry->type == record_type_variable)
        ARRAY_EACH (id, entry->variable.sites)
            words_for(one, *id)->variable = entry->variable.held_by;
    if (entry->type == record_type_module)
        ARRAY_EACH (id, entry->module.sites)
            words_for(one, *id)->module = entry->module.name;
    return true;
}
