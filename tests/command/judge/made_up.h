// Jobs that never ran: a few numbers become the records of a journal, and the judge reads those.
#pragma once

#include "judge/judge.h"

enum { KIB = 1 << 10, MIB = 1 << 20, MOST_PARTS = 40, MOST_RUNS = 16 };

// One holder, with the one site of its memory. It has a piece from the start if `every` is zero.
typedef struct {
    const char *name; // NULL after the last part.
    bool in_library;
    int64_t piece;
    int every;     // It gains a piece in one of so many steps,
    double from;   // from this share of the loop on,
    double until;  // until this one, or if it is zero, the loop's end.
    int most;      // It drops its oldest beyond so many pieces. Zero for no limit.
    int emptied;   // It drops all, each time that so many steps have passed,
    int left;      // but for so many pieces.
    bool replaced; // It is one block, which is replaced by a larger one.
    bool unsearched;
    holder_record evidence; // What a search says besides its path and its bytes.
} part;

typedef struct {
    int steps;
    bool trains;
    int runs;        // The steps are split into so many. Zero for one run.
    int steps_after; // Of another loop, which keeps nothing.
    bool work_grows; // Each step's temporary is larger than the one before.
    bool fills_gpu;  // A request fails as the first loop ends.
    part parts[MOST_PARTS];
} job;

typedef struct {
    int leaks; // The findings that accuse.
    int64_t accused;
    const char *reason; // The first that a finding gives for being bounded, or "".
    bool is_unjudged;
    uint64_t fingerprints[MOST_PARTS];
    report_account account; // Of the checkpoints. Zeroed if nothing rose.
    int64_t fullest;        // The most that the job had at a checkpoint, by its own count.
} judgement;

// The texts last until the next call.
judgement judge_job(const job *made);

// Returns the new part.
part *job_add(job *made, part added);
