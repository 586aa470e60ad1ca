#include "heap/unreached.h"

#include "base/hash.h"

enum { LIST_PREFETCH_BYTES = 512 };

static unreached_object *slot_of(const unreached_table *table, const PyObject *object) {
    size_t at = hash_word(HASH_SEED, (uintptr_t)object) & (table->slot_count - 1);
    while (table->slots[at].object && table->slots[at].object != object)
        at = (at + 1) & (table->slot_count - 1);
    return &table->slots[at];
}

static int explain(PyObject *object, void *table) {
    unreached_object *entry = slot_of(table, object);
    entry->explained += entry->object != NULL;
    return 0;
}

// Returns how many there are, or SIZE_MAX.
static size_t list_all(region *list, gc_generation *generations[GC_LISTS], seen_set *seen) {
    size_t count = 0;
    for (int i = 0; i < GC_LISTS; i++) {
        const gc_header *head = &generations[i]->list;
        for (gc_header *at = header_after(head); at != head; at = header_after(at)) {
            __builtin_prefetch((char *)at + LIST_PREFETCH_BYTES);
            PyObject *object = (PyObject *)(at + 1);
            if (!seen_is_new(seen, object, false) || reference_count(object) == 0)
                continue;
            if (count * sizeof(PyObject *) == list->bytes &&
                !region_fit(list, 2 * list->bytes + 1, seen->account))
                return SIZE_MAX;
            ((PyObject **)list->start)[count++] = object;
        }
    }
    return count;
}

bool unreached_find(unreached_table *table, gc_generation *generations[GC_LISTS], seen_set *seen) {
    region list = {0};
    size_t count = list_all(&list, generations, seen);
    PyObject **objects = list.start;
    size_t slots = 2;
    while (count != SIZE_MAX && slots < 2 * count)
        slots *= 2;
    bool fits = count != SIZE_MAX &&
                region_fit(&table->storage, slots * sizeof *table->slots, seen->account);
    table->slots = table->storage.start;
    table->slot_count = fits ? slots : 0;
    for (size_t i = 0; fits && i < count; i++)
        slot_of(table, objects[i])->object = objects[i];
    for (size_t i = 0; fits && i < count; i++)
        fields_of(Py_TYPE(objects[i]))->traverse(objects[i], explain, table);
    region_free(&list, seen->account);
    return fits;
}
