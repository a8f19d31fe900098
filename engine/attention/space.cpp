#include "engine/attention/space.h"

#include <algorithm>

namespace longreach {
namespace {

using kernels::kBlockTokens;
using kernels::kPageBlocks;
using kernels::kPageTokens;

// A larger budget streams through the tiers in several batches, as dense attention does.
constexpr std::int64_t kMaxBatchBlocks = 128;
// Each hit has e times the weight of the next. With less, the second hit often wins over a better first.
constexpr float kFocusStep = 1;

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
                               const AttentionSettings& settings, std::int64_t pages, kernels::Arena& arena) {
  const std::int64_t blocks = pages * kPageBlocks;
  window_blocks = std::min(blocks, settings.beyond.window / kBlockTokens + kPageBlocks);
  batch_blocks = std::clamp(
      kernels::round_up((settings.sinks + settings.beyond.budget) / kBlockTokens, kernels::kTileBlocks),
      kernels::kTileBlocks, kMaxBatchBlocks);
  // No distance exceeds the context, nor all of the trained length, the fold and the sliding windows.
  std::int64_t farthest = std::max(settings.trained_length, settings.beyond.window + kPageTokens);
  for (std::size_t i = 0; i < config.layers.size(); ++i) {
    if (!shard.layers[i].attends()) continue;
    layers.push_back({&config.layers[i], static_cast<std::int64_t>(i), shard.layers[i].first_kv_head,
                      shard.layers[i].heads,
                      sliding_window_of(settings, config.layers[i].attention.sliding_window)});
    farthest = std::max(farthest, kernels::round_up(layers.back().sliding_window.value_or(0), kPageTokens));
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
  const std::int64_t budget = std::max(settings.within.budget, settings.beyond.budget);
  chosen = arena.matrix<kernels::SelectedBlock>(most.kv_heads, std::min(blocks, budget / kBlockTokens)).data;
  block_scores = arena.matrix(most.kv_heads, std::max(window_blocks, batch_blocks)).data;
  focus_step = arena.matrix(1, most.query_heads).data;
}

void AttentionSpace::prepare(kernels::Device& device) const {
  const std::vector<float> steps(state.peak.cols, kFocusStep);
  copy_now(device, focus_step, steps.data(), steps.size() * sizeof(float));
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
