#pragma once

#include "kernels/cuda/head.cuh"
#include "kernels/cuda/scratch.h"

// Attention of many rows works on float16 copies, in which every key is rotated to meet the same queries.
// Heads are padded with zeros to the size that the scratch memory was cut for.
namespace longreach::kernels::cuda {

void place_queries(const Queue& queue, const Queries& queries, const GatherScratch& room);
// Fills `entries` places. Those past the last block get keys that no query sees.
void gather_blocks(const Queue& queue, const Queries& queries, const BlockSource& blocks,
                   std::int64_t entries, const GatherScratch& room);

}  // namespace longreach::kernels::cuda
