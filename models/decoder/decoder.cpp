#include "models/decoder/decoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "models/error.h"

namespace longreach::models {

using kernels::ConstMatrix;
using kernels::Matrix;
using kernels::Write;

void require_tokens(const DecoderConfig& config, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    if (token >= 0 && token < config.vocabulary) continue;
    throw ModelError(
        fmt::format("Token {} is outside the model's vocabulary of {}.\n"
                    "Check that tokenizer.json and config.json belong together.",
                    token, config.vocabulary));
  }
}

Decoder::Workspace::Workspace(const DecoderWeights& weights, std::int64_t rows, std::int64_t scored_rows,
                              kernels::Arena& arena)
    : limits{rows, weights.embedding.inputs, weights.embedding.inputs} {
  std::int64_t projected_size = 0;
  std::int64_t attended_size = 0;
  for (const Layer& layer : weights.layers) {
    const kernels::HeadShape& heads = layer.attention.heads;
    projected_size =
        std::max({projected_size, heads.query_width() + 2 * heads.kv_width(), layer.mlp.up.matrix.outputs});
    attended_size = std::max(attended_size, heads.query_width());
    limits.inputs = std::max({limits.inputs, heads.query_width(), layer.mlp.down.matrix.inputs});
    limits.heads = {std::max(limits.heads.query_heads, heads.query_heads),
                    std::max(limits.heads.kv_heads, heads.kv_heads), std::max(limits.heads.dim, heads.dim)};
  }
  limits.outputs = std::max({limits.outputs, projected_size, scored_rows > 1 ? weights.head.outputs : 0});
  const auto matrix = [&](std::int64_t cols) { return arena.skewed_matrix(rows, cols); };
  residual = matrix(weights.embedding.inputs);
  normed = matrix(weights.embedding.inputs);
  projected = matrix(projected_size);
  attended = matrix(attended_size);
  logits = arena.matrix(scored_rows, weights.head.outputs);
}

Matrix Decoder::embed(std::span<const Token> tokens) {
  const Slice vocabulary = weights_.vocabulary;
  std::vector<Token> own(tokens.begin(), tokens.end());
  for (Token& token : own)
    token = vocabulary.holds(token) ? token - vocabulary.first : weights_.embedding.outputs - 1;
  const Matrix rows = space_.residual.slice_rows(0, std::ssize(tokens));
  device_.embed(weights_.embedding, own, rows);
  parallel_.link.all_reduce(rows.extent());
  return rows;
}

void Decoder::forward(Matrix rows, AttentionBackend& attention, Until until) {
  if (config_.input_scale != 1) device_.scale_rows(config_.input_scale, rows);
  for (std::int64_t attending = 0; const Layer& layer : weights_.layers) {
    const bool ends = until == Until::kStored && &layer == &weights_.layers.back();
    const Matrix attended = corner(space_.attended, rows.rows, layer.attention.heads.query_width());
    if (attended.cols > 0) {
      const NormedRows normed = layer.attention_norm.before_product(device_, rows, space_.normed);
      const auto [queries, keys, values] = layer.attention.project(parallel_, normed, {space_.projected});
      attention.store(attending, keys, values);
      if (!ends) attention.attend(attending++, queries, attended);
    }
    if (ends) return;
    layer.attention.output.add_to(parallel_, attended, rows, space_.normed);
    layer.feed_forward(parallel_, rows, space_.normed, space_.projected);
  }
}

ConstMatrix Decoder::logits(ConstMatrix rows) {
  const Matrix out = space_.logits.slice_rows(0, rows.rows);
  const auto [in, norm] = weights_.final_norm->before_product(device_, rows, space_.normed);
  device_.project({.in = in, .weights = weights_.head, .out = out, .norm = norm});
  return out.slice_cols(0, weights_.vocabulary.count);
}

}  // namespace longreach::models
