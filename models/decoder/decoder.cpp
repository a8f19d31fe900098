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

Decoder::Workspace::Workspace(const DecoderConfig& config, const Shard& shard, std::int64_t rows,
                              std::int64_t scored_rows, kernels::Arena& arena)
    : limits{rows, config.width, config.width} {
  std::int64_t projected_width = 0;
  std::int64_t attended_width = 0;
  for (const LayerShard& layer : shard.layers) {
    projected_width = std::max(
        {projected_width, layer.heads.query_width() + 2 * layer.heads.kv_width(), 2 * layer.mlp.count});
    attended_width = std::max(attended_width, layer.heads.query_width());
    limits.inputs = std::max({limits.inputs, layer.heads.query_width(), layer.mlp.count});
    limits.heads = {std::max(limits.heads.query_heads, layer.heads.query_heads),
                    std::max(limits.heads.kv_heads, layer.heads.kv_heads),
                    std::max(limits.heads.dim, layer.heads.dim)};
  }
  limits.outputs = std::max({limits.outputs, projected_width, scored_rows > 1 ? shard.table_rows() : 0});
  const auto matrix = [&](std::int64_t cols) { return arena.skewed_matrix(rows, cols); };
  residual = matrix(config.width);
  normed = matrix(config.width);
  projected = matrix(projected_width);
  attended = matrix(attended_width);
  logits = arena.matrix(scored_rows, shard.table_rows());
}

Matrix Decoder::embed(std::span<const Token> tokens) {
  std::vector<Token> own(tokens.begin(), tokens.end());
  for (Token& token : own)
    token = shard_.vocabulary.holds(token) ? token - shard_.vocabulary.first : shard_.table_rows() - 1;
  const Matrix rows = space_.residual.slice_rows(0, std::ssize(tokens));
  device_.embed(weights_.embedding, own, rows);
  worker_.link.all_reduce(rows.extent());
  return rows;
}

void Decoder::forward(Matrix rows, Attention& attention, Until until) {
  const std::int64_t layers = std::ssize(config_.layers);
  for (std::int64_t layer = 0, attending = 0; layer < layers; ++layer) {
    const LayerShard& own = shard_.layers[layer];
    const bool ends = until == Until::kStored && layer + 1 == layers;
    const Matrix attended = space_.attended.slice_rows(0, rows.rows).slice_cols(0, own.heads.query_width());
    if (own.attends()) {
      const auto [queries, keys, values] = project_heads(layer, rows);
      attention.store(attending, keys, values);
      if (!ends) attention.attend(attending++, queries, attended);
    }
    if (ends) return;
    worker_.multiply_across(attended, weights_.layers[layer].output, rows, Write::kAdd);
    feed_forward(layer, rows);
  }
}

std::array<Matrix, 3> Decoder::project_heads(std::int64_t layer, ConstMatrix rows) {
  const LayerWeights& weights = weights_.layers[layer];
  const kernels::HeadShape& heads = shard_.layers[layer].heads;
  const Matrix normed = space_.normed.slice_rows(0, rows.rows);
  const Matrix all = space_.projected.slice_rows(0, rows.rows).slice_cols(0, weights.query_key_value.outputs);
  device_.rms_norm(rows, weights.attention_norm, config_.norm_epsilon, normed);
  device_.matmul(normed, weights.query_key_value, all, Write::kOverwrite);
  if (weights.query_key_value_bias != nullptr) device_.add_bias(weights.query_key_value_bias, all);
  const Matrix queries = all.slice_cols(0, heads.query_width());
  const Matrix keys = all.slice_cols(queries.cols, heads.kv_width());
  if (weights.query_norm != nullptr) {
    norm_heads(queries, heads.dim, weights.query_norm);
    norm_heads(keys, heads.dim, weights.key_norm);
  }
  return {queries, keys, all.slice_cols(queries.cols + keys.cols, keys.cols)};
}

void Decoder::feed_forward(std::int64_t layer, Matrix rows) {
  const LayerWeights& weights = weights_.layers[layer];
  const std::int64_t width = shard_.layers[layer].mlp.count;
  const Matrix normed = space_.normed.slice_rows(0, rows.rows);
  const Matrix both = space_.projected.slice_rows(0, rows.rows).slice_cols(0, 2 * width);
  if (width > 0) {
    device_.rms_norm(rows, weights.mlp_norm, config_.norm_epsilon, normed);
    device_.matmul(normed, weights.gate_up, both, Write::kOverwrite);
    device_.silu_gate(both.slice_cols(0, width), both.slice_cols(width, width));
  }
  worker_.multiply_across(both.slice_cols(0, width), weights.down, rows, Write::kAdd);
}

ConstMatrix Decoder::logits(ConstMatrix rows) {
  const Matrix normed = space_.normed.slice_rows(0, rows.rows);
  device_.rms_norm(rows, weights_.final_norm, config_.norm_epsilon, normed);
  return score(normed, weights_.head);
}

ConstMatrix Decoder::project(std::span<const float> direction) {
  const Matrix row = space_.normed.slice_rows(0, 1);
  copy_now(device_, row.data, direction.data(), direction.size_bytes());
  return score(row, weights_.embedding);
}

ConstMatrix Decoder::score(ConstMatrix rows, const kernels::Weights& table) {
  const Matrix out = space_.logits.slice_rows(0, rows.rows);
  device_.matmul(rows, table, out, Write::kOverwrite);
  return out.slice_cols(0, shard_.vocabulary.count);
}

void Decoder::norm_heads(Matrix rows, std::int64_t dim, const float* gain) {
  // A view holds the heads of one token, or one head of all the tokens. Take whichever needs fewer calls.
  const std::int64_t heads = rows.cols / dim;
  for (std::int64_t i = 0; i < std::min(rows.rows, heads); ++i) {
    const Matrix view = rows.rows < heads ? Matrix{rows.row(i), heads, dim} : rows.slice_cols(i * dim, dim);
    device_.rms_norm(view, gain, config_.norm_epsilon, view);
  }
}

}  // namespace longreach::models
