// Hashes the raw addresses in the calling thread's Python frames: see python_reader.
//
// Following the links one by one would wait for each in turn. But a stack that ends in the same
// frame as an earlier one nearly always has all its frames where that one had them. So the walk
// takes each address from a remembered chain, and only checks the link, which lets the processor
// fetch all frames at once. No remembered address is read before a live link has confirmed it.
#pragma once

#include <stdatomic.h>
#include <string.h>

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

// A thread's own. Each chain lists frames from the innermost. No entry is NULL and the last is
// never a frame, so one comparison finds a difference, the end of the stack and the end of the
// chain.
typedef struct {
    const char *chains[1 << CHAIN_BITS][CHAIN_LENGTH];
} python_chains;

static inline void python_chains_clear(python_chains *memory) {
    memset(memory, 0xff, sizeof *memory);
}

// Frames go into the two by turns, so that one multiplication need not wait for the last.
typedef struct {
    uint64_t next, other;
} python_hashes;

#define PYTHON_FIELD(type, object, offset) (*(type const *)((object) + (offset)))

// The product carries a difference upwards, and the swap brings it down again. That is hash_word's
// job in fewer instructions, which shows with dozens of frames for each tensor.
static inline python_hashes python_mix(python_hashes key, const char *frame, ptrdiff_t instruction,
                                       ptrdiff_t code) {
    // Not the epoch's step, or a later epoch would stand in for a later instruction.
    const uint64_t stride = UINT64_C(0xd6e8feb86659fd93);
    uint64_t place = code ? PYTHON_FIELD(uintptr_t, frame, code) +
                                PYTHON_FIELD(unsigned, frame, instruction) * stride
                          : PYTHON_FIELD(uintptr_t, frame, instruction);
    return (python_hashes){key.other,
                           __builtin_bswap64((key.next + place) * UINT64_C(0x9e3779b97f4a7c15))};
}

static inline uint64_t python_walk(const python_reader *reader, const char **chain,
                                   const char *frame, ptrdiff_t code) {
    const ptrdiff_t previous = reader->frame_previous;
    const ptrdiff_t instruction = reader->frame_instruction;
    python_hashes key = {atomic_load(&reader->epoch), 0};
    size_t count = 0;
#pragma GCC unroll 2
    for (const char *expected; (expected = chain[count]) == frame; count++) {
        const char *known = expected;
        __asm__("" : "+r"(known)); // Or the compiler would use the link, which it knows is equal.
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
    }
    return (key.next * 5 + key.other) | 1;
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
