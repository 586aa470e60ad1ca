// The private pools of PyTorch's CUDA graphs, for the graphs that the agent does not follow, such
// as those of C++ code. The segments that a capture takes cannot be given back until the last graph
// of their pool is reset. What is idle in them is in the ledger as held, under a made-up address.
//
// A graph is known by the address of its at::cuda::CUDAGraph.
#pragma once

#include "ledger/ledger.h"

// c10::MempoolId_t, which is passed in two registers.
typedef struct {
    uint64_t first;
    uint64_t second;
} pool_id;

// These are for the capturing thread, each once the real call has succeeded. An end may be told
// twice.
void graph_pools_begin_capture(const void *graph);
void graph_pools_end_capture(const void *graph, pool_id pool, uint32_t run);

// The agent will follow the graph that this thread is capturing, since it can name its holder.
void graph_pools_claim_capture(void);

// For each new block of a GPU's reserve.
void graph_pools_note_segment(ledger_layer layer, uint64_t key, table_value block);

void graph_pools_reset(const void *graph);

// Brings the ledger up to date with the tensors that have come and gone in the pools. It waits for
// no other thread.
void graph_pools_measure(void);
