#include "models/decoder/decoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "models/error.h"

namespace longreach::models {

using kernels::ConstMatrix;
using kernels::Matrix;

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
  const std::int64_t hidden_size = weights.embedding.inputs;
  const auto widen = [](Matrix& buffer, std::int64_t cols) { buffer.cols = std::max(buffer.cols, cols); };
  residual.cols = normed.cols = hidden_size;
  layer_inputs.cols = weights.layer_inputs ? weights.layer_inputs->table.inputs : 0;
  widen(projected, layer_inputs.cols);
  for (const DecoderLayer& layer : weights.layers) {
    if (layer.attention) {
      const kernels::HeadShape& heads = layer.attention->heads;
      widen(projected, layer.attention->projected_size());
      widen(attended, heads.query_width());
      limits.heads = {std::max(limits.heads.query_heads, heads.query_heads),
                      std::max(limits.heads.kv_heads, heads.kv_heads), std::max(limits.heads.dim, heads.dim)};
    } else {
      const kernels::DeltaShape& shape = layer.delta_net->recurrence.shape;
      widen(projected, shape.channels() + shape.value_width());
      widen(convolved, shape.channels());
      widen(attended, shape.value_width());
      widen(gates, 2 * shape.value_heads);
    }
    if (layer.mlp) {
      widen(projected, layer.mlp->up.outputs());
      limits.inputs = std::max(limits.inputs, layer.mlp->down.matrix.inputs);
    }
    if (layer.moe) {
      widen(gates, layer.moe->router.outputs());
      limits.active_experts = std::max(limits.active_experts, layer.moe->active);
      limits.expert_width = std::max({limits.expert_width, hidden_size, layer.moe->experts.up.first.outputs});
    }
    if (layer.mlp_output_norm) branch.cols = hidden_size;
    if (layer.mlp_output_norm && layer.moe) experts_branch.cols = hidden_size;
  }
  limits.inputs = std::max({limits.inputs, attended.cols, layer_inputs.cols / std::ssize(weights.layers)});
  limits.outputs =
      std::max({limits.outputs, projected.cols, gates.cols, scored_rows > 1 ? weights.head.outputs : 0});
  for (Matrix* buffer : {&residual, &normed, &projected, &attended, &convolved, &gates, &branch,
                         &experts_branch, &layer_inputs}) {
    if (buffer->cols > 0) *buffer = arena.skewed_matrix(rows, buffer->cols);
  }
  chosen = arena.matrix<kernels::RoutedExpert>(rows, limits.active_experts).data;
  logits = arena.matrix(scored_rows, weights.head.outputs);
}

Matrix Decoder::embed(std::span<const Token> tokens) {
  const Slice vocabulary = weights_.vocabulary;
  std::vector<Token> own(tokens.begin(), tokens.end());
  for (Token& token : own)
    token = vocabulary.holds(token) ? token - vocabulary.first : weights_.embedding.outputs - 1;
  const auto look_up = [&](const kernels::Weights& table, Matrix buffer) {
    const Matrix rows = buffer.slice_rows(0, std::ssize(tokens));
    device_.embed(table, own, rows);
    parallel_.link.all_reduce(rows.extent());
    return rows;
  };
  if (weights_.layer_inputs) look_up(weights_.layer_inputs->table, space_.layer_inputs);
  return look_up(weights_.embedding, space_.residual);
}

void Decoder::project_layer_inputs(ConstMatrix rows) {
  const std::int64_t size = config_.layer_inputs.size;
  const Matrix inputs = space_.layer_inputs.slice_rows(0, rows.rows);
  device_.scale_rows(std::sqrt(static_cast<float>(size) / 2), inputs);
  const Matrix projected = weights_.layer_inputs->projection.forward(device_, rows, space_.projected);
  // The larger epsilon stands for a division by the root of the hidden size.
  device_.norm_heads(size, weights_.layer_inputs->norm, config_.norm_epsilon * static_cast<float>(rows.cols),
                     projected);
  device_.add_scaled(projected, nullptr, inputs);
}

void Decoder::forward(Matrix rows, AttentionBackend& attention, RecurrentChunks chunks, Until until) {
  if (config_.input_scale != 1) device_.scale_rows(config_.input_scale, rows);
  if (weights_.layer_inputs) project_layer_inputs(rows);
  const DecoderLayer* last =
      until == Until::kStored ? &weights_.layers[config_.last_storing_layer()] : nullptr;
  for (std::int64_t attending = 0; const DecoderLayer& layer : weights_.layers) {
    const NormedRows normed = layer.mixer_norm.before_product(device_, rows, space_.normed);
    Matrix mixed =
        corner(space_.attended, rows.rows, layer.attention ? layer.attention->heads.query_width() : 0);
    if (layer.delta_net) {
      mixed = layer.delta_net->forward(device_, normed, chunks,
                                       {space_.projected, space_.gates, space_.convolved, space_.attended});
    } else if (mixed.cols > 0) {
      const auto [queries, keys, values, gates] =
          layer.attention->project(parallel_, normed, {space_.projected});
      if (keys.cols > 0) attention.store(attending, keys, values);
      if (&layer == last) return;
      attention.attend(attending++, queries, mixed);
      if (gates.cols > 0) device_.apply_gate({kernels::Gate::Form::kSigmoid}, gates, mixed, mixed);
    }
    if (&layer == last) return;
    layer.finish(parallel_, mixed, rows, space_);
  }
}

ConstMatrix Decoder::logits(ConstMatrix rows) {
  const Matrix out = space_.logits.slice_rows(0, rows.rows);
  const auto [in, norm] = weights_.final_norm->before_product(device_, rows, space_.normed);
  device_.project({.in = in, .weights = weights_.head, .out = out, .norm = norm});
  if (config_.logit_cap > 0) device_.soft_cap(config_.logit_cap, out);
  return out.slice_cols(0, weights_.vocabulary.count);
}

}  // namespace longreach::models
