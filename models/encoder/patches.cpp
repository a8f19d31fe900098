#include "models/encoder/patches.h"

#include <cmath>

namespace longreach::models {

namespace {

// Element `index` of torch.arange(start, ..., step), which has `count`. PyTorch makes runs of sixteen as two
// vectors, whose lanes count on from a first that is already rounded.
float arange_at(double start, double step, std::int64_t index, std::int64_t count) {
  const std::int64_t lane = index < count / 16 * 16 ? index % 8 : 0;
  const auto first = static_cast<float>(start + step * static_cast<double>(index - lane));
  return static_cast<float>(first + step * static_cast<double>(lane));
}

}  // namespace

// The authors compare float32 fractions. Where two are equal on paper their rounding decides, and the model
// has learnt the outcome.
std::int64_t position_bucket(std::int64_t index, std::int64_t count, std::int64_t side) {
  const std::int64_t bucket = index * side / count;
  const double step = 1 / static_cast<double>(side);
  const bool falls_short = bucket > 0 && arange_at(0, 1 / static_cast<double>(count), index, count) <
                                             arange_at(step, step, bucket - 1, side - 1);
  return falls_short ? bucket - 1 : bucket;
}

Patches::Patches(const VisionConfig& config, const Pixels& tile)
    : config_(config),
      tile_(tile),
      grid_{tile.size.width / config.tiling.patch, tile.size.height / config.tiling.patch} {}

Patches::Place Patches::place_of(std::int64_t patch) const {
  const std::int64_t side = config_.projector.cell;
  const std::int64_t cell = patch / (side * side);
  const Size cells{grid_.width / side, grid_.height / side};
  const Place corner = config_.projector.by_columns ? Place{cell / cells.height, cell % cells.height}
                                                    : Place{cell % cells.width, cell / cells.width};
  return {corner.column * side + patch % side, corner.row * side + patch / side % side};
}

std::int32_t Patches::position(std::int64_t patch) const {
  const auto [column, row] = place_of(patch);
  const std::int64_t side = config_.position_side;
  if (config_.tiling.rule == TilingConfig::Rule::kSlices)
    return static_cast<std::int32_t>(position_bucket(row, grid_.height, side) * side +
                                     position_bucket(column, grid_.width, side));
  return static_cast<std::int32_t>(row * side + column + (config_.class_token.empty() ? 0 : 1));
}

void Patches::write_pixels(std::int64_t patch, std::span<float> out) const {
  const auto [column, row] = place_of(patch);
  const TilingConfig& tiling = config_.tiling;
  auto to = out.begin();
  for (std::int64_t colour = 0; colour < Pixels::kColours; ++colour) {
    const float scale = 1 / (255 * tiling.deviation[colour]);
    const float offset = tiling.mean[colour] / tiling.deviation[colour];
    for (std::int64_t y = 0; y < tiling.patch; ++y) {
      const std::uint8_t* from = tile_.at(column * tiling.patch, row * tiling.patch + y) + colour;
      for (std::int64_t x = 0; x < tiling.patch; ++x)
        *to++ = static_cast<float>(from[x * Pixels::kColours]) * scale - offset;
    }
  }
}

void Patches::write_waves(std::int64_t patch, std::span<float> out) const {
  const auto [column, row] = place_of(patch);
  const std::size_t count = out.size() / 4;
  const double slower = std::pow(1e4, -1 / static_cast<double>(count));
  double frequency = 1;
  for (std::size_t k = 0; k < count; ++k, frequency *= slower) {
    for (std::size_t at = k; const std::int64_t place : {column, row}) {
      const auto angle = static_cast<float>(static_cast<double>(place) * frequency);
      out[at] = std::sin(angle);
      out[at + count] = std::cos(angle);
      at += 2 * count;
    }
  }
}

}  // namespace longreach::models
