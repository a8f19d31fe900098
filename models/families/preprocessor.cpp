#include "models/families/registry.h"

#include <fmt/core.h>

#include <cmath>

#include "models/checkpoint/config_keys.h"

namespace longreach::models {
namespace {

void read_channels(const ConfigKeys& keys, std::string_view key, bool positive,
                   std::array<float, 3>& values) {
  const std::vector<double> given = keys.numbers(key);
  if (given.empty()) return;
  if (given.size() != 1 && given.size() != values.size())
    keys.refuse(key, "expected one number for each colour");
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(given[i % given.size()]);
    if (positive && !(values[i] > 0)) keys.refuse(key, "expected positive numbers");
  }
}

void read_edges(const ConfigKeys& keys, TilingConfig& tiling) {
  if (const auto tile = keys.section("max_image_size");
      tile && tile->number("longest_edge", 0) != tiling.side)
    keys.refuse("max_image_size", fmt::format("expected the tower's image_size, {}", tiling.side));
  std::int64_t edge = 4 * tiling.side;
  if (const auto whole = keys.section("size")) {
    edge = whole->size("longest_edge", edge, 6 * tiling.side);
    if (edge % tiling.side != 0)
      whole->refuse("longest_edge", fmt::format("expected a multiple of {}", tiling.side));
    tiling.max_tiles = edge / tiling.side * (edge / tiling.side);
  }
  if (keys.flag("do_image_splitting", true)) return;
  tiling.max_tiles = 1;
  tiling.unsplit_edge = edge;
}

}  // namespace

void read_preprocessor(const std::filesystem::path& file, VisionConfig& vision) {
  const ConfigKeys whole(file);
  const ConfigKeys keys = whole.section("image_processor").value_or(whole);
  TilingConfig& tiling = vision.tiling;
  const bool slices = tiling.rule == TilingConfig::Rule::kSlices;
  read_channels(keys, slices ? "norm_mean" : "image_mean", false, tiling.mean);
  read_channels(keys, slices ? "norm_std" : "image_std", true, tiling.deviation);
  for (const char* step : {"do_resize", "do_rescale", "do_normalize"}) {
    if (!keys.flag(step, true)) keys.refuse(step, "that step cannot be left out");
  }
  if (std::abs(keys.number("rescale_factor", 1.0 / 255) * 255 - 1) > 1e-4)
    keys.refuse("rescale_factor", "only 1/255 is supported");
  if (keys.has("resample")) {
    const double filter = keys.number("resample", 0);
    if (filter != 1 && filter != 3) keys.refuse("resample", "only 1, Lanczos, and 3, bicubic, are supported");
    tiling.filter = filter == 1 ? Filter::kLanczos : Filter::kBicubic;
  }
  if (tiling.rule == TilingConfig::Rule::kLongestEdge) return read_edges(keys, tiling);
  // Either file may turn slicing off.
  if (slices && !keys.flag("slice_mode", true)) tiling.splits = false;
  if (!tiling.splits) {
    tiling.max_tiles = 1;
    return;
  }
  tiling.max_tiles = keys.size(slices ? "max_slice_nums" : "max_patches", tiling.max_tiles, kMostTiles);
  tiling.min_tiles = keys.size("min_patches", tiling.min_tiles, kMostTiles);
}

}  // namespace longreach::models
