#include "models/vision/tower.h"

#include <algorithm>
#include <cmath>

#include "kernels/weight_codes.h"

namespace longreach::models {
namespace {

using kernels::ConstMatrix;
using kernels::kPageTokens;
using kernels::Matrix;
using kernels::Write;

// Calls visit(first, count) for each page of `rows` rows.
template <class Visit>
void for_each_page(std::int64_t rows, const Visit& visit) {
  for (std::int64_t first = 0; first < rows; first += kPageTokens)
    visit(first, std::min(kPageTokens, rows - first));
}

Matrix corner(Matrix room, std::int64_t rows, std::int64_t cols) {
  return room.slice_rows(0, rows).slice_cols(0, cols);
}

// The same memory, without gaps between its rows.
Matrix packed(Matrix room, std::int64_t rows, std::int64_t cols) { return {room.data, rows, cols}; }

}  // namespace

Tower::Workspace::Workspace(const TowerShape& shape, kernels::Arena& arena) {
  const VisionConfig& config = shape.config;
  const auto share_of = [&](const kernels::HeadShape& all) {
    return kernels::HeadShape{shape.split.most(all.query_heads), shape.split.most(all.kv_heads), all.dim};
  };
  const kernels::HeadShape own = share_of(shape.heads());
  const kernels::HeadShape other = share_of(shape.resampler_heads());
  const std::int64_t heads = std::max(own.query_heads, other.query_heads);
  const std::int64_t mlp_width = shape.split.most(config.mlp_width, kernels::kGroupInputs);
  const std::int64_t attended_width = std::max(shape.heads().query_width(), shape.decoder_width);
  const std::int64_t projected_width = std::max({2 * attended_width, mlp_width, shape.patch_inputs()});
  limits = {kPageTokens,
            std::max({attended_width, mlp_width, shape.patch_inputs(), shape.cell_width()}),
            std::max(attended_width, mlp_width),
            {heads, heads, other.query_heads > 0 ? std::max(own.dim, other.dim) : own.dim}};

  const std::int64_t rows = config.most_patches() + 1;
  residual = arena.matrix(rows, config.width);
  queries = arena.matrix(rows, own.query_width());
  page_bytes = kernels::kPageBlocks * std::max(own.kv_heads * kernels::block_bytes(own.dim),
                                               other.kv_heads * kernels::block_bytes(other.dim));
  blocks = arena.take(kernels::ceil_div(rows, kPageTokens) * page_bytes);
  const auto page = [&](std::int64_t cols) { return arena.skewed_matrix(kPageTokens, cols); };
  normed = page(attended_width);
  projected = page(projected_width);
  attended = page(attended_width);
  peak = page(heads);
  total = page(heads);
  out = page(shape.decoder_width);
  squares = arena.matrix(2, kPageTokens);
  turns = arena.matrix(kPageTokens + 1, own.dim);
  resampler_turns = arena.matrix(kPageTokens + 1, other.dim);
}

Tower::Tower(const TowerShape& shape, const TowerWeights& weights, const Workspace& workspace,
             const Worker& worker)
    : shape_(shape),
      config_(shape.config),
      weights_(weights),
      space_(workspace),
      worker_(worker),
      device_(worker.device),
      heads_(unturned(shape.heads().dim, config_.width / config_.heads, space_.turns)),
      resampler_heads_(
          unturned(ResamplerConfig::kHeadDim, ResamplerConfig::kHeadDim, space_.resampler_turns)) {}

// A rope of no turns leaves queries and keys as they are. Its scale makes up for a head's padding, which the
// kernels count in the logits' divisor.
Tower::Heads Tower::unturned(std::int64_t dim, std::int64_t true_dim, Matrix table) {
  const std::vector<float> rows =
      kernels::rope_table(std::vector<double>(dim / 2), 1,
                          std::pow(static_cast<double>(dim) / static_cast<double>(true_dim), 0.25));
  copy_now(device_, table.data, rows.data(), rows.size() * sizeof(float));
  return {dim, {table.slice_rows(0, kPageTokens), table.slice_rows(kPageTokens, 1)}};
}

void Tower::encode(const Pixels& tile, std::span<float> rows) {
  const Patches patches(config_, tile);
  const Matrix all = embed(patches);
  for (const VisionLayerWeights& layer : weights_.layers) run_layer(layer, all);
  const Matrix encoded = all.slice_rows(0, patches.count());
  apply(weights_.final_norm, config_.norm_epsilon, encoded, encoded);
  config_.projector.resampler.queries > 0 ? resample(patches, encoded, rows) : project(encoded, rows);
}

// The class token comes last, so that the patches start a page.
Matrix Tower::embed(const Patches& patches) {
  const Matrix rows =
      space_.residual.slice_rows(0, patches.count() + (weights_.class_token != nullptr ? 1 : 0));
  for_each_page(patches.count(), [&](std::int64_t first, std::int64_t count) {
    std::vector<std::int32_t> positions(count);
    const Matrix pixels =
        upload(count, shape_.patch_inputs(), [&](std::int64_t row, std::span<float> values) {
          patches.write_pixels(first + row, values);
          positions[row] = patches.position(first + row);
        });
    device_.embed(weights_.positions, positions, rows.slice_rows(first, count));
    device_.matmul(pixels, weights_.patches.matrix, rows.slice_rows(first, count), Write::kAdd);
    device_.add_bias(weights_.patches.bias, rows.slice_rows(first, count));
  });
  if (weights_.class_token == nullptr) return rows;
  const std::int32_t position[] = {0};
  device_.embed(weights_.positions, position, rows.slice_rows(patches.count(), 1));
  device_.add_bias(weights_.class_token, rows.slice_rows(patches.count(), 1));
  return rows;
}

void Tower::run_layer(const VisionLayerWeights& layer, Matrix rows) {
  const float epsilon = config_.norm_epsilon;
  for_each_page(rows.rows, [&](std::int64_t first, std::int64_t count) {
    const Matrix normed = apply(layer.attention_norm, epsilon, rows.slice_rows(first, count), space_.normed);
    const Matrix queries = apply(layer.query, normed, space_.queries.slice_rows(first, count));
    const Matrix keys = apply(layer.key, normed, space_.projected);
    if (layer.query_norm.gain != nullptr) norm_across_heads(layer, queries, keys);
    store(heads_, first, keys, apply(layer.value, normed, space_.attended));
  });
  for_each_page(rows.rows, [&](std::int64_t first, std::int64_t count) {
    const Matrix residual = rows.slice_rows(first, count);
    add_product(
        layer.output, layer.attention_scale,
        attend(heads_, corner(space_.queries.slice_rows(first, count), count, layer.query.matrix.outputs),
               rows.rows),
        residual);
    const Matrix normed = apply(layer.mlp_norm, epsilon, residual, space_.normed);
    add_product(layer.down, layer.mlp_scale, activate(layer.up, config_.activation, normed), residual);
  });
}

// Only the sums of the squares cross between ranks.
void Tower::norm_across_heads(const VisionLayerWeights& layer, Matrix queries, Matrix keys) {
  const Matrix sums = packed(space_.squares, 2, queries.rows);
  if (queries.cols == 0) {
    device_.zero(sums.extent());
    return worker_.link.all_reduce(sums.extent());
  }
  device_.sum_squares(queries, sums.row(0));
  device_.sum_squares(keys, sums.row(1));
  worker_.link.all_reduce(sums.extent());
  device_.rms_scale(sums.row(0), config_.width, layer.query_norm.gain, config_.norm_epsilon, queries);
  device_.rms_scale(sums.row(1), config_.width, layer.key_norm.gain, config_.norm_epsilon, keys);
}

void Tower::project(Matrix patches, std::span<float> rows) {
  const Matrix cells = packed(patches, config_.tile_rows(), shape_.cell_width());
  apply(weights_.projector_norm, config_.projector.norm_epsilon, cells, cells);
  for_each_page(cells.rows, [&](std::int64_t first, std::int64_t count) {
    const Matrix in = cells.slice_rows(first, count);
    const Matrix out =
        weights_.second.matrix.data == nullptr
            ? apply_across(weights_.first, in, space_.out)
            : apply_across(weights_.second, activate(weights_.first, kernels::Gelu::kErf, in), space_.out);
    copy_now(device_, &rows[first * out.cols], out.data, count * out.cols * sizeof(float));
  });
}

void Tower::resample(const Patches& patches, ConstMatrix encoded, std::span<float> rows) {
  const ResamplerWeights& weights = weights_.resampler;
  const float epsilon = config_.projector.norm_epsilon;
  const std::int64_t width = shape_.decoder_width;
  for_each_page(encoded.rows, [&](std::int64_t first, std::int64_t count) {
    const Matrix seen = apply_across(weights_.first, encoded.slice_rows(first, count), space_.normed);
    apply(weights.key_norm, epsilon, seen, seen);
    const Matrix values = apply(weights.value, seen, space_.attended);
    const auto write_waves = [&](std::int64_t row, std::span<float> waves) {
      patches.write_waves(first + row, waves);
    };
    device_.add_scaled(upload(count, width, write_waves), nullptr, seen);
    store(resampler_heads_, first, apply(weights.key, seen, space_.projected), values);
  });
  const Matrix learned{weights.learned_queries, config_.tile_rows(), width};
  const Matrix queries =
      apply(weights.query, apply(weights.query_norm, epsilon, learned, space_.normed), space_.projected);
  const Matrix mixed =
      apply_across(weights.output, attend(resampler_heads_, queries, encoded.rows), space_.normed);
  const Matrix out =
      apply_across(weights.projection, apply(weights.output_norm, epsilon, mixed, mixed), space_.out);
  copy_now(device_, rows.data(), out.data, rows.size_bytes());
}

Matrix Tower::apply(const Linear& linear, ConstMatrix in, Matrix room) {
  const Matrix out = corner(room, in.rows, linear.matrix.outputs);
  if (out.cols == 0) return out;
  device_.matmul(in, linear.matrix, out, Write::kOverwrite);
  if (linear.bias != nullptr) device_.add_bias(linear.bias, out);
  return out;
}

Matrix Tower::apply_across(const Linear& linear, ConstMatrix in, Matrix room) {
  if (in.cols > linear.matrix.inputs) in = in.slice_cols(linear.first_input, linear.matrix.inputs);
  const Matrix out = packed(room, in.rows, linear.matrix.outputs);
  worker_.multiply_across(in, linear.matrix, out, Write::kOverwrite);
  if (linear.bias != nullptr) device_.add_bias(linear.bias, out);
  return out;
}

// Only a norm that works in place may be absent.
Matrix Tower::apply(const Norm& norm, float epsilon, ConstMatrix in, Matrix room) {
  const Matrix out = corner(room, in.rows, in.cols);
  if (norm.bias != nullptr) {
    device_.layer_norm(in, norm.gain, norm.bias, epsilon, out);
  } else if (norm.gain != nullptr) {
    device_.rms_norm(in, norm.gain, epsilon, out);
  }
  return out;
}

Matrix Tower::activate(const Linear& linear, kernels::Gelu form, ConstMatrix in) {
  const Matrix out = apply({linear.matrix}, in, space_.projected);
  if (out.cols > 0) device_.gelu(linear.bias, form, out);
  return out;
}

// The kernels are causal, so every query is put at the position of the last key.
Matrix Tower::attend(const Heads& heads, ConstMatrix queries, std::int64_t keys) {
  if (queries.cols == 0) return corner(space_.attended, queries.rows, 0);
  const kernels::HeadShape shape = heads.of(queries);
  const std::int64_t count = kernels::ceil_div(keys, kernels::kBlockTokens);
  std::vector<kernels::BlockRef> blocks;
  for (std::int64_t head = 0; head < shape.kv_heads; ++head) {
    for (std::int64_t block = 0; block < count; ++block) {
      const std::byte* page = space_.blocks + block / kernels::kPageBlocks * space_.page_bytes;
      const std::int64_t offset = block % kernels::kPageBlocks * kernels::kBlockTokens;
      blocks.push_back({kernels::block_of(page, head, offset, shape.dim), block});
    }
  }
  const kernels::PartialAttention state{corner(space_.attended, queries.rows, queries.cols),
                                        corner(space_.peak, queries.rows, shape.query_heads),
                                        corner(space_.total, queries.rows, shape.query_heads)};
  device_.reset(state);
  device_.attend(
      {.rows = queries, .heads = shape, .rope = heads.rope, .first_position = keys - 1, .step = 0, .fold = 0},
      {{blocks.data(), shape.kv_heads, count}}, state);
  device_.normalize(state, state.values);
  return state.values;
}

template <class Fill>
Matrix Tower::upload(std::int64_t count, std::int64_t cols, const Fill& fill) {
  staged_.resize(count * cols);
  for (std::int64_t row = 0; row < count; ++row) fill(row, std::span(staged_).subspan(row * cols, cols));
  copy_now(device_, space_.projected.data, staged_.data(), staged_.size() * sizeof(float));
  return packed(space_.projected, count, cols);
}

void Tower::add_product(const Linear& linear, const float* scale, ConstMatrix in, Matrix residual) {
  if (scale != nullptr) return device_.add_scaled(apply_across(linear, in, space_.normed), scale, residual);
  worker_.multiply_across(in, linear.matrix, residual, Write::kAdd);
  device_.add_bias(linear.bias, residual);
}

void Tower::store(const Heads& heads, std::int64_t first, ConstMatrix keys, ConstMatrix values) {
  if (keys.cols == 0) return;
  device_.store_kv(keys, values, heads.of(keys), heads.rope, 0,
                   space_.blocks + first / kPageTokens * space_.page_bytes);
}

}  // namespace longreach::models
