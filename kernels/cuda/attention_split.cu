#include "kernels/cuda/device.h"
#include "kernels/cuda/tile.cuh"

// Attention of a few rows. The card is filled by splitting the blocks into tiles, whose results are then
// merged in order.
namespace longreach::kernels::cuda {
namespace {

// The grid is [tile][KV head][row and part of the group]. A T4 has shared memory for two blocks at most,
// and without that bound CUDA 12 spills registers to make room for four.
template <DType Type>
__global__ void __launch_bounds__(kThreads, 2)
    attend_tiles(QueryRows queries, BlockSource blocks, TileResults results) {
  const int kv_head = static_cast<int>(blockIdx.y);
  const int row = static_cast<int>(blockIdx.z) % queries.count;
  const int first_head = static_cast<int>(blockIdx.z) / queries.count * kTileHeads;
  const std::int64_t first =
      ((grid_row() * gridDim.y + kv_head) * queries.count + row) * queries.group + first_head;
  attend_tile<Type>(queries, row, kv_head, first_head, blocks.at(kv_head, grid_row() * kWarps + warp()),
                    results, first, shared<TileShared>());
}

}  // namespace

void CudaDevice::attend_split(const Queries& queries, const BlockSource& blocks,
                              const PartialAttention& state) {
  const HeadShape& heads = queries.heads;
  const std::int64_t listable = Queue::kListBytes / std::int64_t{sizeof(BlockRef)} / heads.kv_heads;
  const std::int64_t step = std::min(kSplitBlocks, listable / kTileBlocks * kTileBlocks);
  const auto kernel = blocks.type == DType::kInt8   ? attend_tiles<DType::kInt8>
                      : blocks.type == DType::kInt4 ? attend_tiles<DType::kInt4>
                                                    : attend_tiles<DType::kF16>;
  for (std::int64_t first = 0; first < blocks.count; first += step) {
    const std::int64_t entries = std::min(step, blocks.count - first);
    const std::int64_t tiles = ceil_div(entries, kTileBlocks);
    const auto results = scratch_as<TileResults>(tiles, queries.rows.rows, heads);
    launch<TileShared>(compute_,
                       {tiles, heads.kv_heads, queries.rows.rows * ceil_div(heads.group(), kTileHeads)},
                       kernel, QueryRows(queries), blocks.sent(compute_, first, entries), results);
    merge(results, tiles, heads, state);
  }
}

}  // namespace longreach::kernels::cuda
