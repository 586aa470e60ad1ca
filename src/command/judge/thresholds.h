// Each number that decides a verdict, with its reason. The tolerance is the user's, and the shape
// of a rise is in trend/trend.h.
#pragma once

#include <stdint.h>

enum {
    // Fewer runs cannot show a trend. A rise across so many is judged at the runs' ends.
    FEWEST_JUDGED_RUNS = 3,
    // What has happened twice is the program's habit: emptying a holder, or leaving garbage.
    FEWEST_REPEATS = 2,
    // Unrelated things that are each made once can rise three times by chance.
    FEWEST_UNRELATED_RISES = 4,

    // Under this part, a share is minor: a holder's of its site, or later work of the work before.
    MINOR_SHARE_DIVISOR = 4,
    // From this part of the peak, memory is a reason for it, and for the GPU being full.
    NOTABLE_SHARE_DIVISOR = 8,
    // The ends of a rise, by this part of it, may be the work of the loops before and after.
    RISE_EDGE_DIVISOR = 16,
    // A holder that lets go of less than this part, such as a step's counter, has kept it all.
    TRIFLE_DIVISOR = 1024,
    // A search comes within a few checkpoints of the growth that asked for it.
    RECENT_MOMENTS = 4,

    // Epochs differ in length, and a checkpoint seldom falls on the very top of one.
    REFILL_PERCENT = 150,
    // What a container holds at its limit is worked out from its first items.
    LIMIT_PERCENT = 200,
    // A native program may fill a pool of so many blocks as it starts, and then allocate no more.
    LARGEST_LIKELY_POOL = 32,
    // A pool that doubles, and cannot join its blocks, takes up to so many times what is needed.
    POOL_SLACK_FACTOR = 4,

    // Healthy programs creep by tens of MiB where no hook sees, and so does their garbage.
    CREEP_BYTES = 64 << 20,
    // In host memory, what has no holder creeps further: by up to so many times its tolerance.
    HOST_CREEP_FACTOR = 2,
    // In a training on the CPU, glibc's heap settles at several times the most that tensors take.
    SLACK_PER_TENSORS = 4,
};
