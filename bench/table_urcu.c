// liburcu's lock-free, resizing hash table, used as its manual has it, with read locks inlined.
#define _LGPL_SOURCE
#include <urcu/urcu-memb.h>

#include <urcu/rculfhash.h>

#include "base/hash.h"
#include "table_subject.h"

// Enough that the timed workload never waits for a resize.
enum { INITIAL_BUCKETS = 1 << 15 };

typedef struct {
    struct cds_lfht_node node;
    uint64_t key;
    table_value value;
    struct rcu_head head;
} entry;

static void *create(void) {
    return cds_lfht_new_flavor(INITIAL_BUCKETS, INITIAL_BUCKETS, 0,
                               CDS_LFHT_AUTO_RESIZE | CDS_LFHT_ACCOUNTING, &urcu_memb_flavor, NULL);
}

static bool insert(void *map, uint64_t key, table_value value) {
    entry *added = malloc(sizeof *added);
    if (!added)
        return false;
    *added = (entry){.key = key, .value = value};
    urcu_memb_read_lock();
    cds_lfht_add(map, hash_word(HASH_SEED, key), &added->node);
    urcu_memb_read_unlock();
    return true;
}

static int has_key(struct cds_lfht_node *node, const void *key) {
    return ((entry *)node)->key == *(const uint64_t *)key;
}

static void free_entry(struct rcu_head *head) {
    free(caa_container_of(head, entry, head));
}

static bool remove_key(void *map, uint64_t key, table_value *value) {
    struct cds_lfht_iter at;
    urcu_memb_read_lock();
    cds_lfht_lookup(map, hash_word(HASH_SEED, key), has_key, &key, &at);
    entry *found = (entry *)cds_lfht_iter_get_node(&at);
    bool removed = found && cds_lfht_del(map, &found->node) == 0;
    if (removed) {
        *value = found->value;
        urcu_memb_call_rcu(&found->head, free_entry);
    }
    urcu_memb_read_unlock();
    return removed;
}

const table_subject table_urcu = {
    "liburcu", create, insert, remove_key, urcu_memb_register_thread, urcu_memb_unregister_thread};
