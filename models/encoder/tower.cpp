#include "models/encoder/tower.h"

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

// The memory of `buffer`, without gaps between its rows.
Matrix packed(Matrix buffer, std::int64_t rows, std::int64_t cols) { return {buffer.data, rows, cols}; }

}  // namespace

Tower::Workspace::Workspace(const TowerShape& shape, kernels::Arena& arena) {
  const VisionConfig& config = shape.config;
  const auto share_of = [&](const kernels::HeadShape& all) {
    return kernels::HeadShape{shape.split.most(all.query_heads), shape.split.most(all.kv_heads), all.dim};
  };
  const kernels::HeadShape own = share_of(shape.heads());
  const kernels::HeadShape other = share_of(shape.resampler_heads());
  const std::int64_t heads = std::max(own.query_heads, other.query_heads);
  const std::int64_t intermediate_size = shape.split.most(config.intermediate_size, kernels::kGroupInputs);
  const std::int64_t attended_size = std::max(shape.heads().query_width(), shape.output_size);
  const std::int64_t projected_size = std::max({2 * attended_size, intermediate_size, shape.patch_inputs()});
  limits = {kPageTokens,
            std::max({attended_size, intermediate_size, shape.patch_inputs(), shape.cell_size()}),
            std::max(attended_size, intermediate_size),
            {heads, heads, other.query_heads > 0 ? std::max(own.dim, other.dim) : own.dim}};

  const std::int64_t rows = config.most_patches() + 1;
  residual = arena.matrix(rows, config.hidden_size);
  queries = arena.matrix(rows, own.query_width());
  page_bytes = kernels::kPageBlocks * std::max(own.kv_heads * kernels::block_bytes(own.dim),
                                               other.kv_heads * kernels::block_bytes(other.dim));
  blocks = arena.take(kernels::ceil_div(rows, kPageTokens) * page_bytes);
  const auto page = [&](std::int64_t cols) { return arena.skewed_matrix(kPageTokens, cols); };
  normed = page(attended_size);
  projected = page(projected_size);
  attended = page(attended_size);
  peak = page(heads);
  total = page(heads);
  out = page(shape.output_size);
  squares = arena.matrix(2, kPageTokens);
  angles = arena.matrix(kPageTokens + 1, own.dim);
  resampler_angles = arena.matrix(kPageTokens + 1, other.dim);
}

Tower::Tower(const TowerShape& shape, const TowerWeights& weights, const Workspace& workspace,
             const ParallelDevice& parallel)
    : shape_(shape),
      config_(shape.config),
      weights_(weights),
      space_(workspace),
      parallel_(parallel),
      device_(parallel.device),
      heads_(without_rope(shape.heads().dim, config_.hidden_size / config_.heads, space_.angles)),
      resampler_heads_(
          without_rope(ResamplerConfig::kHeadDim, ResamplerConfig::kHeadDim, space_.resampler_angles)) {}

// Angles of zero leave queries and keys as they are. The scale makes up for a head's padding, which the
// kernels count in the logits' divisor.
Tower::Heads Tower::without_rope(std::int64_t dim, std::int64_t true_dim, Matrix table) {
  const std::vector<float> rows =
      kernels::rope_table(RopeConfig::none(dim).frequencies, 1,
                          std::pow(static_cast<double>(dim) / static_cast<double>(true_dim), 0.25));
  copy_now(device_, table.data, rows.data(), rows.size() * sizeof(float));
  return {dim, {table.slice_rows(0, kPageTokens), table.slice_rows(kPageTokens, 1)}};
}

void Tower::encode(const Pixels& tile, std::span<float> rows) {
  const Patches patches(config_, tile);
  const Matrix all = embed(patches);
  for (const Layer& layer : weights_.layers) run_layer(layer, all);
  const Matrix encoded = all.slice_rows(0, patches.count());
  if (weights_.final_norm) weights_.final_norm->forward(device_, encoded, encoded);
  weights_.resampler ? resample(patches, encoded, rows) : project(encoded, rows);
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

void Tower::run_layer(const Layer& layer, Matrix rows) {
  const Attention& attention = layer.attention;
  for_each_page(rows.rows, [&](std::int64_t first, std::int64_t count) {
    const Matrix normed = layer.attention_norm.forward(device_, rows.slice_rows(first, count), space_.normed);
    const QueryKeyValue buffers{space_.queries.slice_rows(first, count), space_.projected, space_.attended};
    const QueryKeyValue projected = attention.project(parallel_, normed, buffers, space_.squares.data);
    store(heads_, first, projected.keys, projected.values);
  });
  for_each_page(rows.rows, [&](std::int64_t first, std::int64_t count) {
    const Matrix residual = rows.slice_rows(first, count);
    const Matrix queries =
        space_.queries.slice_rows(first, count).slice_cols(0, attention.heads.query_width());
    attention.output.add_to(parallel_, attend(heads_, queries, rows.rows), residual, space_.normed);
    layer.feed_forward(parallel_, residual, space_.normed, space_.projected);
  });
}

void Tower::project(Matrix patches, std::span<float> rows) {
  const Matrix cells = packed(patches, config_.tile_rows(), shape_.cell_size());
  if (weights_.projector_norm) weights_.projector_norm->forward(device_, cells, cells);
  for_each_page(cells.rows, [&](std::int64_t first, std::int64_t count) {
    const Matrix in = cells.slice_rows(first, count);
    const std::optional<Mlp>& mlp = weights_.mlp;
    const Matrix out =
        mlp ? mlp->down.all_reduce(parallel_, mlp->activate(device_, in, space_.projected), space_.out)
            : weights_.linear->all_reduce(parallel_, in, space_.out);
    copy_now(device_, &rows[first * out.cols], out.data, count * out.cols * sizeof(float));
  });
}

void Tower::resample(const Patches& patches, ConstMatrix encoded, std::span<float> rows) {
  const Resampler& weights = *weights_.resampler;
  for_each_page(encoded.rows, [&](std::int64_t first, std::int64_t count) {
    const Matrix seen =
        weights_.linear->all_reduce(parallel_, encoded.slice_rows(first, count), space_.normed);
    weights.key_norm.forward(device_, seen, seen);
    const Matrix values = weights.value.forward(device_, seen, space_.attended);
    const auto write_waves = [&](std::int64_t row, std::span<float> waves) {
      patches.write_waves(first + row, waves);
    };
    device_.add_scaled(upload(count, shape_.output_size, write_waves), nullptr, seen);
    store(resampler_heads_, first, weights.key.forward(device_, seen, space_.projected), values);
  });
  const Matrix learned{weights.learned_queries, config_.tile_rows(), shape_.output_size};
  const Matrix normed = weights.query_norm.forward(device_, learned, space_.normed);
  const Matrix queries = weights.query.forward(device_, normed, space_.projected);
  const Matrix attended =
      weights.output.all_reduce(parallel_, attend(resampler_heads_, queries, encoded.rows), space_.normed);
  weights.output_norm->forward(device_, attended, attended);
  const Matrix out = weights.projection.all_reduce(parallel_, attended, space_.out);
  copy_now(device_, rows.data(), out.data, rows.size_bytes());
}

// The kernels are causal, so bidirectional attention puts every query at the position of the last key.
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
  device_.reset(state, nullptr);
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

void Tower::store(const Heads& heads, std::int64_t first, ConstMatrix keys, ConstMatrix values) {
  if (keys.cols == 0) return;
  device_.store_kv(keys, values, heads.of(keys), heads.rope, 0,
                   space_.blocks + first / kPageTokens * space_.page_bytes);
}

}  // namespace longreach::models
