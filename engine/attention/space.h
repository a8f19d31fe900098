#pragma once

#include <array>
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

// A recurrent state is kept three times: after the last full page, after the last token, and after the pass
// that may yet be committed.
inline constexpr int kStateSlots = 3;

// The device memory of one sequence.
struct SequenceMemory {
  std::byte* tail = nullptr;                     // The page that is being filled.
  kernels::SelectedBlock* selections = nullptr;  // The last of each layer.
  kernels::SelectedBlock* focus = nullptr;
  kernels::BlockTable* pages = nullptr;  // Of those that are resident.
  std::byte* rolling = nullptr;
  std::array<float*, kStateSlots> states{};
};

// Copies rows to the host, after all the work that is queued.
std::vector<float> download(kernels::Device& device, kernels::ConstMatrix rows);

// The device memory of one rank's attention, for a batch of contexts of up to `pages` pages.
struct AttentionSpace {
  struct Sizes {
    std::int64_t pages = 0;
    std::int64_t batch = 1;
    std::int64_t chunk_pages = 1;
  };

  AttentionSpace(const models::DecoderConfig& config, const models::DecoderWeights& weights,
                 const AttentionSettings& settings, kernels::DType kv_type, const Sizes& sizes,
                 kernels::Arena& arena);

  // Fills the rope tables, once the arena has memory.
  void prepare(kernels::Device& device) const;

  SequenceMemory sequence_memory(kernels::Arena& arena) const;
  std::int64_t sequence_bytes() const;
  // Of the page that a sequence is filling: its tail, and one page of each rolling buffer.
  std::int64_t open_page_bytes() const;

  // What a sequence needs beside its pages to go on after so many: the recurrent state in one of its slots,
  // and the windows of its rolling buffers. A part before the first page is null.
  struct StatePart {
    std::byte* data;
    std::int64_t bytes;
  };
  std::vector<StatePart> state_parts(const SequenceMemory& memory, std::int64_t pages, int slot) const;
  std::int64_t state_bytes() const;

  // For each KV head: the most blocks in a window, and in one batch of the sinks and far blocks.
  std::int64_t window_blocks = 0;
  std::int64_t batch_blocks = 0;

  // Those in which the rank has heads. Layers with the same rope share a table.
  struct Layer : kernels::PagedLayer {
    const models::LayerConfig* config = nullptr;
    std::int64_t index = 0;  // Among the model's layers, as the next is among that layer's KV heads.
    std::int64_t first_kv_head = 0;
    std::int64_t in_page =
        -1;  // Among the layers of a page, that which has its keys and values, if one does.
  };
  std::vector<Layer> layers;

  kernels::PartialAttention state;
  kernels::Matrix scores;
  float* log_totals = nullptr;
  float* block_scores = nullptr;
  kernels::PagedChunk* decoding = nullptr;  // The chunks of a DecodeBatch.
  kernels::RecurrentChunk* recurring = nullptr;
  std::int64_t recurrent_floats;

 private:
  void add_layer(const models::DecoderConfig& config, std::int64_t index, const models::Attention& attention,
                 const AttentionSettings& settings, kernels::DType kv_type, const Sizes& sizes);

  std::int64_t pages_;
  std::int64_t page_layers_ = 0;
  std::int64_t page_items_ = 0;
  std::int64_t rolling_bytes_ = 0;
  std::int64_t tail_bytes_ = 0;
  std::int64_t selections_ = 0;
};

}  // namespace longreach
