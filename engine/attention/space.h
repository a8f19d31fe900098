#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/attention/reach.h"
#include "kernels/arena.h"
#include "models/decoder/weights.h"

namespace longreach {

// A chunk selects with at most this many of its queries.
inline constexpr std::int64_t kSelectingQueries = 16;

// Copies rows to the host, after all the work that is queued.
std::vector<float> download(kernels::Device& device, kernels::ConstMatrix rows);

// The device memory of one rank's attention, for contexts of up to `pages` pages.
struct AttentionSpace {
  AttentionSpace(const models::DecoderConfig& config, const models::Shard& shard,
                 const AttentionSettings& settings, std::int64_t pages, kernels::Arena& arena);

  // Fills the rope tables and `focus_step`, once the arena has memory.
  void prepare(kernels::Device& device) const;

  // For each KV head: the most blocks in a window, and in one batch of the sinks and far blocks.
  std::int64_t window_blocks = 0;
  std::int64_t batch_blocks = 0;

  // Those in which the rank has heads. Layers with the same rope share a table.
  struct Layer {
    const models::LayerConfig* config = nullptr;
    std::int64_t index = 0;  // Among the model's layers, as the next is among that layer's KV heads.
    std::int64_t first_kv_head = 0;
    kernels::HeadShape heads;
    std::optional<std::int64_t> sliding_window;
    kernels::Rope rope;
  };
  std::vector<Layer> layers;

  kernels::PartialAttention state;
  kernels::Matrix scores;
  float* log_totals = nullptr;
  kernels::SelectedBlock* chosen = nullptr;
  float* block_scores = nullptr;
  float* focus_step = nullptr;  // What a hit in focus adds to its logits, once for each query head.
};

}  // namespace longreach
