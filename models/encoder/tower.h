#pragma once

#include <vector>

#include "models/encoder/patches.h"
#include "models/encoder/tower_weights.h"

namespace longreach::models {

// One rank's part in the forward pass of every family's vision tower and projector. It takes one tile at a
// time, and that a page of patches at a time, so its memory depends on no image. All that it is given must
// outlive it.
class Tower {
 public:
  struct Workspace {
    Workspace(const TowerShape& shape, kernels::Arena& arena);

    // What the host takes beside it.
    std::int64_t host_bytes() const { return projected.rows * projected.cols * std::int64_t{sizeof(float)}; }

    kernels::WorkLimits limits;
    kernels::Matrix residual, queries;  // Of the whole tile.
    std::int64_t page_bytes = 0;
    std::byte* blocks = nullptr;                                             // Its keys and values.
    kernels::Matrix normed, projected, attended, peak, total, out, squares;  // Of a page.
    kernels::Matrix angles, resampler_angles;
  };

  Tower(const TowerShape& shape, const TowerWeights& weights, const Workspace& workspace,
        const ParallelDevice& parallel);

  // Writes the rows that the decoder gets for a tile to `rows`, on the host. All ranks call it together.
  void encode(const Pixels& tile, std::span<float> rows);

 private:
  // One bidirectional attention, or this rank's heads of it.
  struct Heads {
    std::int64_t dim;
    kernels::Rope rope;

    kernels::HeadShape of(kernels::ConstMatrix rows) const { return {rows.cols / dim, rows.cols / dim, dim}; }
  };

  Heads without_rope(std::int64_t dim, std::int64_t true_dim, kernels::Matrix table);
  kernels::Matrix embed(const Patches& patches);
  void run_layer(const Layer& layer, kernels::Matrix rows);
  void project(kernels::Matrix patches, std::span<float> rows);
  void resample(const Patches& patches, kernels::ConstMatrix encoded, std::span<float> rows);

  kernels::Matrix attend(const Heads& heads, kernels::ConstMatrix queries, std::int64_t keys);
  // Fills each of `count` rows on the host, by fill(row, values).
  template <class Fill>
  kernels::Matrix upload(std::int64_t count, std::int64_t cols, const Fill& fill);

  void store(const Heads& heads, std::int64_t first, kernels::ConstMatrix keys, kernels::ConstMatrix values);

  const TowerShape shape_;
  const VisionConfig& config_;
  const TowerWeights& weights_;
  const Workspace& space_;
  const ParallelDevice parallel_;
  kernels::Device& device_;
  const Heads heads_;
  const Heads resampler_heads_;
  std::vector<float> staged_;
};

}  // namespace longreach::models
