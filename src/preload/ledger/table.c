// The table is a list of levels, each twice the size of the last. A level is an array of groups,
// and a group is seven slots with one control word: a tag byte for each slot, and a byte that
// counts the entries that passed the group by because it was full. Control words lie together,
// apart from the slots, so a miss reads about one word of each level and rarely a slot.
//
// A key has a fixed sequence of probes in each level. An insert tries the first probe of every
// level, then the second, and so on, and adds a level once the table is three quarters full.
//
// Why this is correct without locks:
//
// 1. A level is published zeroed, after all smaller ones, and is neither moved nor unmapped while
//    the table is in use. An entry stays in the slot that it was put in. Growth therefore copies
//    nothing, nothing needs reclaiming, and a scan that reads each slot once meets each entry once.
// 2. A slot has one writer. Setting its tag, by compare-and-swap, makes the inserting thread its
//    owner. Ownership passes with the key (see table.h) and ends when the remover clears the tag.
// 3. A slot holds an entry exactly while its sequence number is odd: the stores that make it odd
//    and even are the moments at which insert and remove take effect. The other fields change only
//    while it is even, and it repeats only after 2^31 entries.
//    A reader that sees the same odd number before and
//    after has read one entry whole, even if the same address keeps returning to the same slot.
//    If the number changed, the entry was not present throughout, so no reader has to try again.
// 4. While an entry is present, each group that comes before its own among its key's probes of
//    that level counts it as passed. A search may therefore leave a level at a count of zero.
//    Removal takes the counts back, so churn leaves no tombstones.
// 5. No thread waits for another. A compare-and-swap is repeated only because another thread's
//    succeeded, and a thread that stops for ever withholds one slot and its counts, nothing more.
// 6. The run is the one field that anyone may change while the entry is present. It shares a word
//    with the sequence number, so a change reaches only the entry that was read, and the removal
//    that ends the entry learns its last run.
#include "ledger/table.h"

#include <assert.h>
#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "base/hash.h"
#include "support/hot_path.h"

enum {
    GROUP_SLOTS = 7,
    FIRST_LEVEL_GROUPS = 4096,
    // Probes of each level before an insert asks whether the table is crowded, and at most.
    PATIENT_PROBES = 3,
    MAX_PROBES = 32,
    // Groups of each level that are read to estimate its load.
    SAMPLE_GROUPS = 512,
};

// Bytes 0 to 6 are the tags, zero for a free slot. Byte 7 is the count of invariant 4.
typedef _Atomic uint64_t control_word;
static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "vacate finds a tag by its address");

#define TAG_ONES UINT64_C(0x0001010101010101)
#define TAG_HIGH_BITS (TAG_ONES * 0x80)
#define ONE_PASSED (UINT64_C(1) << 56)
// A count that reaches its limit stays there. That lengthens searches but hides no entry.
#define MOST_PASSED (ONE_PASSED * 0xff)

#define ONE_IN_SEQUENCE (UINT64_C(1) << 32)

typedef struct {
    _Atomic uint64_t state; // The sequence number, above the run (invariant 6).
    _Atomic uint64_t key;
    _Atomic uint64_t word;
    _Atomic uint32_t site;
} slot;

typedef struct {
    control_word *controls; // followed by the slots
    size_t groups;
} level;

// Where an entry lies.
typedef struct {
    level level;
    unsigned probe;
    size_t group;
    unsigned lane;
} place;

static size_t level_bytes(unsigned number) {
    return ((size_t)FIRST_LEVEL_GROUPS << number) *
           (sizeof(control_word) + GROUP_SLOTS * sizeof(slot));
}

static inline unsigned count_levels(const table *map) {
    unsigned count = 0;
    // Acquire: pairs with the release in add_level, so the mapping exists before it is read.
    while (count < TABLE_LEVELS && atomic_load_explicit(&map->levels[count], memory_order_acquire))
        count++;
    return count;
}

// `number` is below a result of count_levels, which did the ordering.
static inline level level_at(const table *map, unsigned number) {
    return (level){atomic_load_explicit(&map->levels[number], memory_order_relaxed),
                   (size_t)FIRST_LEVEL_GROUPS << number};
}

static inline slot *slot_at(level in, size_t group, unsigned lane) {
    return (slot *)(in.controls + in.groups) + group * GROUP_SLOTS + lane;
}

static inline uint64_t hash_key(uint64_t key) {
    return hash_word(HASH_SEED, key);
}

// Double hashing. The stride is odd, so the probes of one level are distinct groups.
static inline size_t group_of(level in, uint64_t hash, unsigned probe) {
    return (hash + probe * (hash >> 28 | 1)) & (in.groups - 1);
}

static inline uint64_t tag_of(uint64_t hash) {
    uint64_t tag = hash >> 56;
    return tag + (tag == 0);
}

// A set of lanes has the high bit of each member's byte set.
static inline uint64_t lanes_tagged(uint64_t control, uint64_t tag) {
    uint64_t difference = control ^ (tag * TAG_ONES);
    uint64_t low_bits = TAG_ONES * 0x7f;
    return ~(((difference & low_bits) + low_bits) | difference) & TAG_HIGH_BITS;
}

static inline uint64_t lanes_in_use(uint64_t control) {
    return lanes_tagged(control, 0) ^ TAG_HIGH_BITS;
}

static inline unsigned first_lane(uint64_t lanes) {
    return (unsigned)__builtin_ctzll(lanes) / 8;
}

// Fetching a group's first slots along with its control word saves waiting for each in turn.
// Unless it is inlined first, GCC finds that this has no effect and drops the call.
__attribute__((always_inline)) static inline void prefetch_slots(level in, size_t group) {
    __builtin_prefetch(slot_at(in, group, 0));
    __builtin_prefetch(slot_at(in, group, 2));
    __builtin_prefetch(slot_at(in, group, 4));
}

// The key in the slot, with its value, or 0 if no one entry was there throughout (invariant 3).
static inline uint64_t slot_read(const slot *from, table_value *value) {
    // Acquire: pairs with the last store of slot_fill, so the fields are at least that entry's.
    uint64_t state = atomic_load_explicit(&from->state, memory_order_acquire);
    // Acquire: each pairs with its store in slot_fill, so a later entry's field brings with it the
    // later sequence number, which the check below then sees.
    uint64_t key = atomic_load_explicit(&from->key, memory_order_acquire);
    value->word = atomic_load_explicit(&from->word, memory_order_acquire);
    value->site = atomic_load_explicit(&from->site, memory_order_acquire);
    value->run = (uint32_t)state;
    bool whole =
        (state ^ atomic_load_explicit(&from->state, memory_order_relaxed)) < ONE_IN_SEQUENCE;
    return whole && state & ONE_IN_SEQUENCE ? key : 0;
}

// Sets `*value` only if so.
static inline bool slot_holds(const slot *at, uint64_t key, table_value *value) {
    table_value held;
    if (slot_read(at, &held) != key || key == 0)
        return false;
    if (value)
        *value = held;
    return true;
}

static inline void slot_fill(slot *to, uint64_t key, table_value value) {
    uint64_t sequence = atomic_load_explicit(&to->state, memory_order_relaxed) / ONE_IN_SEQUENCE;
    assert(sequence % 2 == 0);
    // Release: each pairs with its load in slot_read, and follows the stores of vacate.
    atomic_store_explicit(&to->key, key, memory_order_release);
    atomic_store_explicit(&to->word, value.word, memory_order_release);
    atomic_store_explicit(&to->site, value.site, memory_order_release);
    // Release: pairs with the first load of slot_read, and publishes the fields.
    atomic_store_explicit(&to->state, (sequence + 1) * ONE_IN_SEQUENCE + value.run,
                          memory_order_release);
}

// Ends the entry, and with it the ownership of its slot. Brings `value`, if any, up to date.
static inline void vacate(level in, size_t group, unsigned lane, table_value *value) {
    slot *at = slot_at(in, group, lane);
    uint64_t state = atomic_fetch_add_explicit(&at->state, ONE_IN_SEQUENCE, memory_order_relaxed);
    assert(state & ONE_IN_SEQUENCE);
    if (value)
        value->run = (uint32_t)state;
    // Only the owner changes a tag that is set, so a store will do. C leaves atomics of mixed sizes
    // to the processor: x86-64 and AArch64 both order a byte's store with a word's swap.
    // Release: pairs with the acquire in try_insert, and hands over the emptied slot.
    atomic_store_explicit((_Atomic uint8_t *)&in.controls[group] + lane, 0, memory_order_release);
}

// Adds `change` to the count of each group that an entry at `probe` has passed (invariant 4).
// Relaxed is enough: whoever must find the entry is ordered after its insert by other means.
static void count_passed(level in, uint64_t hash, unsigned probe, uint64_t change) {
    for (unsigned earlier = 0; earlier < probe; earlier++) {
        control_word *word = &in.controls[group_of(in, hash, earlier)];
        uint64_t control = atomic_load_explicit(word, memory_order_relaxed);
        while (control < MOST_PASSED &&
               !atomic_compare_exchange_weak_explicit(word, &control, control + change,
                                                      memory_order_relaxed, memory_order_relaxed))
            continue;
    }
}

// False when the group at this probe is full.
static inline bool try_insert(level in, uint64_t hash, unsigned probe, uint64_t key,
                              table_value value) {
    size_t group = group_of(in, hash, probe);
    control_word *word = &in.controls[group];
    uint64_t control = atomic_load_explicit(word, memory_order_relaxed);
    for (uint64_t vacant; USUALLY(vacant = lanes_tagged(control, 0));) {
        unsigned lane = first_lane(vacant);
        // Acquire: pairs with the release in vacate, so the last owner is done with the slot.
        if (USUALLY(atomic_compare_exchange_weak_explicit(
                word, &control, control | tag_of(hash) << (8 * lane), memory_order_acquire,
                memory_order_relaxed))) {
            if (probe > 0)
                count_passed(in, hash, probe, ONE_PASSED);
            slot_fill(slot_at(in, group, lane), key, value);
            return true;
        }
    }
    return false;
}

// Growth follows the load, not one unlucky key: sooner or later, churn would supply such a key.
// The load is sampled, because a count of entries would be one cache line that all threads write.
static bool is_crowded(const table *map, unsigned levels) {
    uint64_t used = 0;
    uint64_t capacity = 0;
    for (unsigned number = 0; number < levels; number++) {
        level in = level_at(map, number);
        for (size_t group = 0; group < SAMPLE_GROUPS; group++) {
            uint64_t control = atomic_load_explicit(&in.controls[group], memory_order_relaxed);
            used += (uint64_t)__builtin_popcountll(lanes_in_use(control)) << number;
        }
        capacity += (uint64_t)(SAMPLE_GROUPS * GROUP_SLOTS) << number;
    }
    return 4 * used >= 3 * capacity;
}

// True once the level exists, whichever thread added it.
static bool add_level(table *map, unsigned number) {
    if (number == TABLE_LEVELS)
        return false;
    int saved_errno = errno;
    void *memory =
        mmap(NULL, level_bytes(number), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    void *absent = NULL;
    // Release: pairs with the acquire in count_levels.
    if (memory != MAP_FAILED &&
        !atomic_compare_exchange_strong_explicit(&map->levels[number], &absent, memory,
                                                 memory_order_release, memory_order_relaxed))
        munmap(memory, level_bytes(number));
    errno = saved_errno;
    return count_levels(map) > number;
}

// Kept out of line so that the usual insert saves no registers for it.
__attribute__((noinline)) static bool insert_anywhere(table *map, uint64_t hash, uint64_t key,
                                                      table_value value) {
    for (;;) {
        unsigned levels = count_levels(map);
        unsigned probe = 0;
        for (; probe < MAX_PROBES; probe++) {
            if (probe == PATIENT_PROBES && is_crowded(map, levels) && add_level(map, levels))
                break;
            for (unsigned number = levels; number-- > 0;)
                if (try_insert(level_at(map, number), hash, probe, key, value))
                    return true;
        }
        if (probe == MAX_PROBES && !add_level(map, levels))
            return false;
    }
}

// Nearly every process has just the first level, whose size the compiler knows. Otherwise this has
// no controls.
static inline level only_level(const table *map) {
    // Acquire: as in count_levels.
    void *first = atomic_load_explicit(&map->levels[0], memory_order_acquire);
    bool alone = !atomic_load_explicit(&map->levels[1], memory_order_relaxed);
    return (level){USUALLY(alone) ? first : NULL, FIRST_LEVEL_GROUPS};
}

void table_prefetch(const table *map, uint64_t key) {
    level in = only_level(map);
    if (RARELY(!in.controls))
        return;
    size_t group = group_of(in, hash_key(key), 0);
    __builtin_prefetch(&in.controls[group], 1);
    __builtin_prefetch(slot_at(in, group, 0), 1);
}

__attribute__((noinline)) static bool insert_in_largest(table *map, uint64_t hash, uint64_t key,
                                                        table_value value) {
    unsigned levels = count_levels(map);
    if (levels > 0) {
        level in = level_at(map, levels - 1);
        prefetch_slots(in, group_of(in, hash, 0));
        if (try_insert(in, hash, 0, key, value))
            return true;
    }
    return insert_anywhere(map, hash, key, value);
}

bool table_insert(table *map, uint64_t key, table_value value) {
    assert(key != 0);
    uint64_t hash = hash_key(key);
    level in = only_level(map);
    return USUALLY(in.controls && try_insert(in, hash, 0, key, value)) ||
           insert_in_largest(map, hash, key, value);
}

// The largest level comes first, since inserts prefer it.
static bool search(const table *map, uint64_t hash, uint64_t key, place *found,
                   table_value *value) {
    for (unsigned number = count_levels(map); number-- > 0;) {
        level in = level_at(map, number);
        for (unsigned probe = 0; probe < MAX_PROBES; probe++) {
            size_t group = group_of(in, hash, probe);
            uint64_t control = atomic_load_explicit(&in.controls[group], memory_order_relaxed);
            for (uint64_t lanes = lanes_tagged(control, tag_of(hash)); lanes; lanes &= lanes - 1) {
                if (slot_holds(slot_at(in, group, first_lane(lanes)), key, value)) {
                    *found = (place){in, probe, group, first_lane(lanes)};
                    return true;
                }
            }
            if (control < ONE_PASSED)
                break;
        }
    }
    return false;
}

static bool remove_anywhere(table *map, uint64_t hash, uint64_t key, table_value *value) {
    place at;
    if (!search(map, hash, key, &at, value))
        return false;
    vacate(at.level, at.group, at.lane, value);
    count_passed(at.level, hash, at.probe, -ONE_PASSED);
    return true;
}

// False unless the key is the first with its tag at its first probe, as it usually is.
static inline bool try_remove(level in, uint64_t hash, uint64_t key, table_value *value) {
    size_t group = group_of(in, hash, 0);
    uint64_t control = atomic_load_explicit(&in.controls[group], memory_order_relaxed);
    uint64_t lanes = lanes_tagged(control, tag_of(hash));
    if (RARELY(lanes == 0 || !slot_holds(slot_at(in, group, first_lane(lanes)), key, value)))
        return false;
    vacate(in, group, first_lane(lanes), value);
    return true;
}

__attribute__((noinline)) static bool remove_from_largest(table *map, uint64_t hash, uint64_t key,
                                                          table_value *value) {
    unsigned levels = count_levels(map);
    if (levels == 0)
        return false;
    level in = level_at(map, levels - 1);
    prefetch_slots(in, group_of(in, hash, 0));
    return try_remove(in, hash, key, value) || remove_anywhere(map, hash, key, value);
}

bool table_remove(table *map, uint64_t key, table_value *value) {
    uint64_t hash = hash_key(key);
    level in = only_level(map);
    if (USUALLY(in.controls)) {
        __builtin_prefetch(slot_at(in, group_of(in, hash, 0), 0), 1);
        if (try_remove(in, hash, key, value))
            return true;
    }
    table_value removed; // Of its own, so that the caller's can stay in registers.
    if (!remove_from_largest(map, hash, key, &removed))
        return false;
    if (value)
        *value = removed;
    return true;
}

bool table_find(const table *map, uint64_t key, table_value *value) {
    place at;
    return search(map, hash_key(key), key, &at, value);
}

bool table_change_run(table *map, uint64_t key, table_value known, uint32_t run) {
    place found;
    if (!search(map, hash_key(key), key, &found, NULL))
        return false;
    slot *at = slot_at(found.level, found.group, found.lane);
    // Acquire: as in slot_read. The swap succeeds only if what is read in between was this entry.
    uint64_t state = atomic_load_explicit(&at->state, memory_order_acquire);
    table_value now;
    return slot_holds(at, key, &now) && now.word == known.word && now.site == known.site &&
           state & ONE_IN_SEQUENCE && (uint32_t)state == known.run &&
           atomic_compare_exchange_strong_explicit(&at->state, &state, state - known.run + run,
                                                   memory_order_relaxed, memory_order_relaxed);
}

void table_scan(const table *map, void (*visit)(uint64_t key, table_value value, void *context),
                void *context) {
    unsigned levels = count_levels(map);
    for (unsigned number = 0; number < levels; number++) {
        level in = level_at(map, number);
        for (size_t group = 0; group < in.groups; group++) {
            uint64_t control = atomic_load_explicit(&in.controls[group], memory_order_relaxed);
            for (uint64_t lanes = lanes_in_use(control); lanes; lanes &= lanes - 1) {
                table_value value;
                uint64_t key = slot_read(slot_at(in, group, first_lane(lanes)), &value);
                if (key != 0)
                    visit(key, value, context);
            }
        }
    }
}

void table_clear(table *map) {
    for (unsigned number = count_levels(map); number-- > 0;) {
        void *memory = atomic_exchange_explicit(&map->levels[number], NULL, memory_order_relaxed);
        munmap(memory, level_bytes(number));
    }
}
