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

// Four hits of three blocks.
inline constexpr std::int64_t kMostFocusBlocks = 12;

// The device memory of one sequence.
struct SequenceMemory {
  std::byte* tail = nullptr;                     // The page that is being filled.
  kernels::SelectedBlock* selections = nullptr;  // The last of each layer.
  kernels::SelectedBlock* focus = nullptr;
  kernels::BlockTable* pages = nullptr;  // Of those that are resident.
};

// Copies rows to the host, after all the work that is queued.
std::vector<float> download(kernels::Device& device, kernels::ConstMatrix rows);

// The device memory of one rank's attention, for a batch of contexts of up to `pages` pages.
struct AttentionSpace {
  AttentionSpace(const models::DecoderConfig& config, const models::Shard& shard,
                 const AttentionSettings& settings, kernels::DType kv_type, std::int64_t pages,
                 std::int64_t batch, kernels::Arena& arena);

  // Fills the rope tables, once the arena has memory.
  void prepare(kernels::Device& device) const;

  SequenceMemory sequence_memory(kernels::Arena& arena) const;
  std::int64_t sequence_bytes() const;

  // For each KV head: the most blocks in a window, and in one batch of the sinks and far blocks.
  std::int64_t window_blocks = 0;
  std::int64_t batch_blocks = 0;

  // Those in which the rank has heads. Layers with the same rope share a table.
  struct Layer : kernels::PagedLayer {
    const models::LayerConfig* config = nullptr;
    std::int64_t index = 0;  // Among the model's layers, as the next is among that layer's KV heads.
    std::int64_t first_kv_head = 0;
  };
  std::vector<Layer> layers;

  kernels::PartialAttention state;
  kernels::Matrix scores;
  float* log_totals = nullptr;
  float* block_scores = nullptr;
  kernels::PagedChunk* decoding = nullptr;  // The chunks of a DecodeBatch.

 private:
  std::int64_t pages_;
  std::int64_t tail_bytes_ = 0;
  std::int64_t selections_ = 0;
};

}  // namespace longreach
