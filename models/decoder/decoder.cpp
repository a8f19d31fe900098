#include "models/decoder/decoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "models/error.h"

namespace longreach::models {

using kernels::ConstMatrix;
using kernels::Matrix;
using kernels::Write;

Decoder::Workspace::Workspace(const DecoderConfig& config, std::int64_t rows, std::int64_t scored_rows,
                              kernels::Arena& arena)
    : limits{rows, config.width, config.width} {
  std::int64_t projected_width = 0;
  std::int64_t attended_width = 0;
  for (const LayerConfig& layer : config.layers) {
    projected_width = std::max(
        {projected_width, layer.heads.query_width() + 2 * layer.heads.kv_width(), 2 * layer.mlp_width});
    attended_width = std::max(attended_width, layer.heads.query_width());
    limits.inputs = std::max({limits.inputs, layer.heads.query_width(), layer.mlp_width});
    limits.heads = {std::max(limits.heads.query_heads, layer.heads.query_heads),
                    std::max(limits.heads.kv_heads, layer.heads.kv_heads),
                    std::max(limits.heads.dim, layer.heads.dim)};
  }
  limits.outputs = std::max({limits.outputs, projected_width, scored_rows > 1 ? config.vocabulary : 0});
  // Rows that lie a multiple of 4 KiB apart would share one set of the cache.
  constexpr std::int64_t kSkew = 16;
  const auto matrix = [&](std::int64_t cols) { return arena.matrix(rows, cols + kSkew).slice_cols(0, cols); };
  residual = matrix(config.width);
  normed = matrix(config.width);
  projected = matrix(projected_width);
  attended = matrix(attended_width);
  logits = arena.matrix(scored_rows, config.vocabulary);
}

Matrix Decoder::embed(std::span<const Token> tokens) {
  for (const Token token : tokens) {
    if (token >= 0 && token < config_.vocabulary) continue;
    throw ModelError(
        fmt::format("Token {} is outside the model's vocabulary of {}.\n"
                    "Check that tokenizer.json and config.json belong together.",
                    token, config_.vocabulary));
  }
  const Matrix rows = space_.residual.slice_rows(0, std::ssize(tokens));
  device_.embed(weights_.embedding, tokens, rows);
  return rows;
}

void Decoder::forward(Matrix rows, Attention& attention, Until until) {
  const Matrix normed = space_.normed.slice_rows(0, rows.rows);
  const Matrix projected = space_.projected.slice_rows(0, rows.rows);
  const std::int64_t layers = std::ssize(config_.layers);
  for (std::int64_t i = 0; i < layers; ++i) {
    const LayerWeights& layer = weights_.layers[i];
    const std::int64_t query_width = config_.layers[i].heads.query_width();
    const std::int64_t kv_width = config_.layers[i].heads.kv_width();
    const std::int64_t mlp_width = config_.layers[i].mlp_width;

    device_.rms_norm(rows, layer.attention_norm, config_.norm_epsilon, normed);
    const Matrix query_key_value = projected.slice_cols(0, query_width + 2 * kv_width);
    device_.matmul(normed, layer.query_key_value, query_key_value, Write::kOverwrite);
    if (layer.query_key_value_bias != nullptr) device_.add_bias(layer.query_key_value_bias, query_key_value);
    const Matrix queries = projected.slice_cols(0, query_width);
    const Matrix keys = projected.slice_cols(query_width, kv_width);
    if (layer.query_norm != nullptr) {
      norm_heads(queries, config_.layers[i].heads.dim, layer.query_norm);
      norm_heads(keys, config_.layers[i].heads.dim, layer.key_norm);
    }
    attention.store(i, keys, projected.slice_cols(query_width + kv_width, kv_width));
    if (until == Until::kStored && i + 1 == layers) return;
    const Matrix attended = space_.attended.slice_rows(0, rows.rows).slice_cols(0, query_width);
    attention.attend(i, queries, attended);
    add_product(attended, layer.output, rows);

    device_.rms_norm(rows, layer.mlp_norm, config_.norm_epsilon, normed);
    device_.matmul(normed, layer.gate_up, projected.slice_cols(0, 2 * mlp_width), Write::kOverwrite);
    device_.silu_gate(projected.slice_cols(0, mlp_width), projected.slice_cols(mlp_width, mlp_width));
    add_product(projected.slice_cols(0, mlp_width), layer.down, rows);
  }
}

ConstMatrix Decoder::logits(ConstMatrix rows) {
  const Matrix normed = space_.normed.slice_rows(0, rows.rows);
  const Matrix out = space_.logits.slice_rows(0, rows.rows);
  device_.rms_norm(rows, weights_.final_norm, config_.norm_epsilon, normed);
  device_.matmul(normed, weights_.head, out, Write::kOverwrite);
  return out;
}

ConstMatrix Decoder::project(std::span<const float> direction) {
  const Matrix row = space_.normed.slice_rows(0, 1);
  const Matrix out = space_.logits.slice_rows(0, 1);
  copy_now(device_, row.data, direction.data(), direction.size_bytes());
  device_.matmul(row, weights_.embedding, out, Write::kOverwrite);
  return out;
}

void Decoder::norm_heads(Matrix rows, std::int64_t dim, const float* gain) {
  // A view holds the heads of one token, or one head of all the tokens. Take whichever needs fewer calls.
  const std::int64_t heads = rows.cols / dim;
  for (std::int64_t i = 0; i < std::min(rows.rows, heads); ++i) {
    const Matrix view = rows.rows < heads ? Matrix{rows.row(i), heads, dim} : rows.slice_cols(i * dim, dim);
    device_.rms_norm(view, gain, config_.norm_epsilon, view);
  }
}

void Decoder::add_product(ConstMatrix in, const kernels::Weights& weights, Matrix residual) {
  // Only one rank keeps the old residual, so that the sum holds it once.
  device_.matmul(in, weights, residual, ranks_.rank() == 0 ? Write::kAdd : Write::kOverwrite);
  ranks_.all_reduce(residual);
}

}  // namespace longreach::models
