#include "engine/attention/space.h"

#include <algorithm>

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

AttentionSpace::AttentionSpace(const models::DecoderConfig& config, const models::Shard& shard,
                               const AttentionSettings& settings, kernels::DType kv_type, std::int64_t pages,
                               std::int64_t batch, kernels::Arena& arena)
    : pages_(pages) {
  const std::int64_t blocks = pages * kPageBlocks;
  window_blocks = std::min(blocks, settings.beyond.window / kBlockTokens + kPageBlocks);
  batch_blocks = std::clamp(
      kernels::round_up((settings.sinks + settings.beyond.budget) / kBlockTokens, kernels::kTileBlocks),
      kernels::kTileBlocks, kMaxBatchBlocks);
  // No distance exceeds the context, nor all of the trained length, the fold and the sliding windows.
  std::int64_t farthest = std::max(settings.trained_length, settings.beyond.window + kPageTokens);
  const std::int64_t most_taken =
      std::min(blocks, std::max(settings.within.budget, settings.beyond.budget) / kBlockTokens);
  for (std::int64_t i = 0, items = 0; i < std::ssize(config.layers); ++i) {
    const models::LayerShard& own = shard.layers[i];
    if (!own.attends()) continue;
    const std::int64_t sliding_window =
        sliding_window_of(settings, config.layers[i].attention.sliding_window).value_or(0);
    layers.push_back({{own.heads,
                       {},
                       kv_type,
                       sliding_window,
                       i * kSeedsPerLayer + own.first_kv_head,
                       items,
                       tail_bytes_,
                       selections_},
                      &config.layers[i],
                      i,
                      own.first_kv_head});
    items += 1 + own.heads.kv_heads * kPageBlocks;
    tail_bytes_ += own.heads.kv_heads * kPageBlocks * kernels::block_bytes(own.heads.dim);
    selections_ += own.heads.kv_heads * most_taken;
    farthest = std::max(farthest, kernels::round_up(sliding_window, kPageTokens));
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
}

SequenceMemory AttentionSpace::sequence_memory(kernels::Arena& arena) const {
  return {arena.take(tail_bytes_), arena.matrix<kernels::SelectedBlock>(1, selections_).data,
          arena.matrix<kernels::SelectedBlock>(1, kMostFocusBlocks).data,
          arena.matrix<kernels::BlockTable>(1, pages_).data};
}

std::int64_t AttentionSpace::sequence_bytes() const {
  kernels::Arena counter;
  sequence_memory(counter);
  return counter.used();
}

void AttentionSpace::prepare(kernels::Device& device) const {
  for (const Layer& layer : layers) {
    if (&first_with_same_rope(layers, layer) != &layer) continue;
    const models::RopeConfig rope = layer.config->attention.scaled_rope();
    const std::vector<float> table =
        kernels::rope_table(rope.frequencies, layer.rope.by_page.rows, rope.scale);
    const float* from = table.data();
    for (const kernels::ConstMatrix& part : {layer.rope.by_token, layer.rope.by_page}) {
      copy_now(device, const_cast<float*>(part.data), from, part.rows * part.cols * sizeof(float));
      from += part.rows * part.cols;
    }
  }
}

}  // namespace longreach
