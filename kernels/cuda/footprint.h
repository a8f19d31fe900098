#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/scratch.h"
#include "kernels/footprint.h"

namespace longreach::kernels::cuda {

// What a card loses once a process uses it: the context, which the runtime cannot measure and which is near
// 600 MiB on the largest cards, cuBLAS's handle and workspace, and the kernels' counters.
inline constexpr std::int64_t kContextBytes = 704 << 20;

// The footprint of any CUDA card, over Footprint or over Device.
template <class Base = Footprint>
class CudaFootprint : public Base {
 public:
  bool shares_host_memory() const final { return false; }
  // Prefill reads int8 weights only by way of a float16 copy, and prefill is most of a long context's time.
  DType fastest_weights() const final { return DType::kF16; }

  // It reads quantised blocks by way of such a copy too.
  DType fastest_kv() const final { return DType::kF16; }

  std::int64_t chunk_pages(double /*share*/) const override { return kChunkPages; }

  // Allowances, not measurements. Both memories later lose more, to kernels that are loaded at their first
  // use.
  Overhead overhead() const final { return {kContextBytes + (256 << 20), 512 << 20, 512 << 20, 512 << 20}; }

  // The driver maps memory in pages of 2 MiB.
  std::int64_t allocated_bytes(std::int64_t size) const final { return round_up(size, 2 << 20); }

  std::int64_t packed_bytes(const Weights& weights) const final {
    return weights.outputs * (row_bytes(weights) + row_grid_bytes(weights));
  }

  static_assert(kSplitBlocks / kTileBlocks * kFewRows <= DecodeBatch::kMostTiles);

  // Operations run one after another, so they share one allocation.
  std::int64_t scratch_bytes(const WorkLimits& limits) const final {
    return allocated_bytes(std::max(
        {kPackBytes,
         bytes_of<ProductScratch>(std::max(limits.rows, limits.product_rows), limits.inputs, limits.outputs),
         bytes_of<SplitScratch>(SplitScratch::most_blocks(limits.inputs, limits.outputs), kMmaRows),
         bytes_of<ExpertScratch>(std::max(limits.rows, limits.product_rows) * limits.active_experts,
                                 limits.expert_width, limits.expert_width),
         bytes_of<TileResults>(DecodeBatch::kMostTiles, 1, limits.heads),
         bytes_of<GatherScratch>(limits.rows, fused_heads(limits.heads))}));
  }
};

}  // namespace longreach::kernels::cuda
