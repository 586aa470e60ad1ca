// Hashes the raw addresses in the calling thread's Python frames: see python_reader.
//
// Following the links one by one would wait for each in turn. But a stack that ends in the same
// frame as an earlier one nearly always has all its frames where that one had them. So the walk
// takes each address from a remembered chain, and only checks the link, which lets the processor
// fetch all frames at once. No remembered address is read before a live link has confirmed it.
#pragma once

#include <stdatomic.h>

#include "agent_interface.h"
#include "base/hash.h"
#include "support/hot_path.h"

enum {
    // An entry from C puts a frame of the interpreter's own under each of the program's. Hashing
    // those too is quicker than telling them apart.
    PYTHON_MOST_LINKS = 2 * PYTHON_MOST_FRAMES + 2,
    CHAIN_BITS = 5,
    CHAIN_LENGTH = 120,
};

// A thread's own. Each chain lists frames from the innermost, and its last entry is always NULL.
typedef struct {
    const char *chains[1 << CHAIN_BITS][CHAIN_LENGTH];
} python_chains;

#define PYTHON_FIELD(type, object, offset) (*(type const *)((object) + (offset)))

// Only a cheap step depends on the key so far.
static inline uint64_t python_mix(uint64_t key, const char *frame, ptrdiff_t instruction,
                                  ptrdiff_t code) {
    uint64_t place = code ? PYTHON_FIELD(uintptr_t, frame, code) ^
                                (uint64_t)PYTHON_FIELD(unsigned, frame, instruction) << 44
                          : PYTHON_FIELD(uintptr_t, frame, instruction);
    // Not hash_word, whose double word GCC keeps on the stack in this loop.
    uint64_t high = (uint64_t)((__uint128_t)place * HASH_SEED >> 64);
    return key * 5 + (high ^ place * UINT64_C(0x9e3779b97f4a7c15));
}

static inline uint64_t python_walk(const python_reader *reader, const char **chain,
                                   const char *frame, ptrdiff_t code) {
    const ptrdiff_t previous = reader->frame_previous;
    const ptrdiff_t instruction = reader->frame_instruction;
    uint64_t key = atomic_load(&reader->epoch);
    size_t count = 0;
#pragma GCC unroll 2
    for (const char *expected; (expected = chain[count]); count++) {
        const char *known = expected;
        __asm__("" : "+r"(known)); // Or the compiler would use the link, which it knows is equal.
        if (RARELY(frame != expected))
            break;
        key = python_mix(key, known, instruction, code);
        frame = PYTHON_FIELD(char *, known, previous);
    }
    if (RARELY(frame)) {
        for (; frame && count < PYTHON_MOST_LINKS; count++) {
            if (count < CHAIN_LENGTH - 1)
                chain[count] = frame;
            key = python_mix(key, frame, instruction, code);
            frame = PYTHON_FIELD(char *, frame, previous);
        }
        if (count < CHAIN_LENGTH)
            chain[count] = NULL;
    }
    return key | 1;
}

// Equal keys mean equal stacks. Zero when the thread has no Python frame.
static inline uint64_t python_key(const python_reader *reader, python_chains *memory) {
    const char *thread = reader->thread_state();
    const char *frame = thread ? PYTHON_FIELD(char *, thread, reader->thread_frame) : NULL;
    if (frame && reader->cframe_frame >= 0)
        frame = PYTHON_FIELD(char *, frame, reader->cframe_frame);
    if (RARELY(!frame))
        return 0;
    const char **chain = memory->chains[hash_word(0, (uintptr_t)frame) >> (64 - CHAIN_BITS)];
    return RARELY(reader->frame_code) ? python_walk(reader, chain, frame, reader->frame_code)
                                      : python_walk(reader, chain, frame, 0);
}
