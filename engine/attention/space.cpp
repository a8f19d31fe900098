#include "engine/attention/space.h"

#include <algorithm>
#include <utility>

namespace longreach {
namespace {

using kernels::kBlockTokens;
using kernels::kPageBlocks;
using kernels::kPageTokens;

// A larger budget streams through the tiers in several batches, as dense attention does.
constexpr std::int64_t kMaxBatchBlocks = 128;
// More than a layer has KV heads, so that every head has its own draws, however the ranks share them.
constexpr std::int64_t kSeedsPerLayer = 257;

const AttentionSpace::Layer& first_with_same_rope(std::span<const AttentionSpace::Layer> layers,
                                                  const AttentionSpace::Layer& own) {
  return *std::ranges::find_if(layers, [&](const AttentionSpace::Layer& other) {
    return other.config->attention.scaled_rope() == own.config->attention.scaled_rope();
  });
}

}  // namespace

std::vector<float> download(kernels::Device& device, kernels::ConstMatrix rows) {
  std::vector<float> values(rows.rows * rows.cols);
  if (values.empty()) return values;
  std::vector<kernels::Copy> copies(rows.rows);
  for (std::int64_t row = 0; row < rows.rows; ++row) {
    copies[row] = {reinterpret_cast<std::byte*>(&values[row * rows.cols]),
                   reinterpret_cast<const std::byte*>(rows.row(row)), rows.cols * sizeof(float)};
  }
  copy_now(device, copies);
  return values;
}

void AttentionSpace::add_layer(const models::DecoderConfig& config, std::int64_t index,
                               const models::Attention& attention, const AttentionSettings& settings,
                               kernels::DType kv_type, const Sizes& sizes) {
  const models::AttentionConfig& own = config.layers[index].attention;
  Layer layer;
  if (own.kv_source) {
    layer = *std::ranges::find(layers, *own.kv_source, &Layer::index);
  } else {
    layer.heads = attention.heads;
    layer.type = kv_type;
    layer.sliding_window =
        (own.rolls ? own.sliding_window : sliding_window_of(settings, own.sliding_window)).value_or(0);
    std::int64_t& bytes = own.rolls ? rolling_bytes_ : tail_bytes_;
    layer.tail_offset = bytes;
    // A pass may fail, so it must not overwrite the window of its first page.
    if (own.rolls) layer.rolling_pages = std::min(layer.window_pages(), sizes.pages) + sizes.chunk_pages;
    bytes += std::max<std::int64_t>(layer.rolling_pages, 1) * layer.page_bytes();
    if (!own.rolls) {
      layer.in_page = page_layers_++;
      layer.first_item = std::exchange(page_items_, page_items_ + 1 + layer.heads.kv_heads * kPageBlocks);
    }
  }
  const std::int64_t most_taken = std::min(
      sizes.pages * kPageBlocks, std::max(settings.within.budget, settings.beyond.budget) / kBlockTokens);
  layer.selection_offset = std::exchange(selections_, selections_ + layer.heads.kv_heads * most_taken);
  layer.seed = index * kSeedsPerLayer + attention.first_kv_head;
  layer.sink_logits = attention.sink_logits;
  layer.config = &config.layers[index];
  layer.index = index;
  layer.first_kv_head = attention.first_kv_head;
  layers.push_back(layer);
}

AttentionSpace::AttentionSpace(const models::DecoderConfig& config, const models::DecoderWeights& weights,
                               const AttentionSettings& settings, kernels::DType kv_type, const Sizes& sizes,
                               kernels::Arena& arena)
    : recurrent_floats(weights.layers.back().state_end()), pages_(sizes.pages) {
  const auto [pages, batch, chunk_pages] = sizes;
  const std::int64_t blocks = pages * kPageBlocks;
  window_blocks = std::min(blocks, settings.beyond.window / kBlockTokens + kPageBlocks);
  batch_blocks = std::clamp(
      kernels::round_up((settings.sinks + settings.beyond.budget) / kBlockTokens, kernels::kTileBlocks),
      kernels::kTileBlocks, kMaxBatchBlocks);
  // No distance exceeds the context, nor all of the trained length, the fold and the sliding windows.
  std::int64_t farthest = std::max(settings.trained_length, settings.beyond.window + kPageTokens);
  for (std::int64_t i = 0; i < std::ssize(config.layers); ++i) {
    const std::optional<models::Attention>& attention = weights.layers[i].attention;
    if (!attention || attention->heads.kv_heads == 0) continue;
    add_layer(config, i, *attention, settings, kv_type, sizes);
    farthest = std::max(farthest, kernels::round_up(layers.back().sliding_window, kPageTokens));
  }
  const std::int64_t rope_pages = 1 + std::min(pages, farthest / kPageTokens);

  kernels::HeadShape most;
  std::int64_t query_width = 0;
  for (Layer& layer : layers) {
    const kernels::HeadShape& heads = layer.heads;
    most.query_heads = std::max(most.query_heads, heads.query_heads);
    most.kv_heads = std::max(most.kv_heads, heads.kv_heads);
    query_width = std::max(query_width, heads.query_width());
    const Layer& twin = first_with_same_rope(layers, layer);
    layer.rope = &twin != &layer ? twin.rope
                                 : kernels::Rope{arena.matrix(kPageTokens, heads.dim),
                                                 arena.matrix(rope_pages, heads.dim)};
  }
  state = {arena.matrix(kPageTokens, query_width), arena.matrix(kPageTokens, most.query_heads),
           arena.matrix(kPageTokens, most.query_heads)};
  scores = arena.matrix(most.query_heads * kSelectingQueries, blocks);
  log_totals = arena.matrix(kPageTokens, most.query_heads).data;
  block_scores = arena.matrix(most.kv_heads, std::max(window_blocks, batch_blocks)).data;
  decoding = arena.matrix<kernels::PagedChunk>(1, batch).data;
  recurring = arena.matrix<kernels::RecurrentChunk>(1, recurrent_floats > 0 ? batch : 0).data;
}

SequenceMemory AttentionSpace::sequence_memory(kernels::Arena& arena) const {
  SequenceMemory memory{arena.take(tail_bytes_), arena.matrix<kernels::SelectedBlock>(1, selections_).data,
                        arena.matrix<kernels::SelectedBlock>(1, kMostFocusBlocks).data,
                        arena.matrix<kernels::BlockTable>(1, pages_).data, arena.take(rolling_bytes_)};
  for (float*& slot : memory.states) slot = arena.matrix(1, recurrent_floats).data;
  return memory;
}

std::vector<AttentionSpace::StatePart> AttentionSpace::state_parts(const SequenceMemory& memory,
                                                                   std::int64_t pages, int slot) const {
  std::vector<StatePart> parts;
  if (recurrent_floats > 0)
    parts.push_back({reinterpret_cast<std::byte*>(memory.states[slot]), recurrent_floats * 4});
  const kernels::PagedChunk chunk{.rolling = memory.rolling};
  for (const Layer& layer : layers) {
    if (layer.rolling_pages == 0 || layer.config->attention.kv_source) continue;
    for (std::int64_t page = pages - layer.window_pages(); page < pages; ++page)
      parts.push_back({page >= 0 ? chunk.own_page(layer, page) : nullptr, layer.page_bytes()});
  }
  return parts;
}

std::int64_t AttentionSpace::state_bytes() const {
  std::int64_t bytes = 0;
  for (const StatePart& part : state_parts({}, 0, 0)) bytes += part.bytes;
  return bytes;
}

std::int64_t AttentionSpace::sequence_bytes() const {
  kernels::Arena counter;
  sequence_memory(counter);
  return counter.used();
}

std::int64_t AttentionSpace::open_page_bytes() const {
  std::int64_t bytes = 0;
  for (const Layer& layer : layers) bytes += layer.config->attention.kv_source ? 0 : layer.page_bytes();
  return bytes;
}

void AttentionSpace::prepare(kernels::Device& device) const {
  for (const Layer& layer : layers) {
    if (&first_with_same_rope(layers, layer) != &layer) continue;
    const models::RopeConfig rope = layer.config->attention.scaled_rope();
    const std::vector<float> table =
        kernels::rope_table(rope.frequencies, layer.rope.by_page.rows, rope.scale, rope.rotated_scale);
    const float* from = table.data();
    for (const kernels::ConstMatrix& part : {layer.rope.by_token, layer.rope.by_page}) {
      copy_now(device, const_cast<float*>(part.data), from, part.rows * part.cols * sizeof(float));
      from += part.rows * part.cols;
    }
  }
}

}  // namespace longreach
