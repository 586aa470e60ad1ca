// The process's own host memory, as the kernel and glibc count it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Its resident pages that no file backs, those that it shares with a parent included. Zero if
// /proc does not say.
int64_t usage_resident(void);

// The same, with those that it has mapped and never written to.
int64_t usage_mapped(void);

// How much of what a forked child inherited it no longer shares, because one side wrote to it. That
// takes a walk through the page tables, so unless it `must_be_fresh`, the last figure stands until
// there have been enough page faults to change it. Calls must not overlap.
int64_t usage_copied(int64_t resident, bool must_be_fresh);

// The most that has been resident. It opens no file.
int64_t usage_high_water(void);

typedef struct {
    int64_t in_use;
    int64_t taken; // From the kernel. Zero if malloc is not glibc's, or that is older than 2.33.
} malloc_usage;

// It visits each free chunk, with its arena locked.
malloc_usage usage_of_malloc(void);
