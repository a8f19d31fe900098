#pragma once

#include <span>

#include "models/encoder/vision_config.h"
#include "models/vision/pixels.h"

namespace longreach::models {

// A tile as a tower takes it. Attention heeds no order, so the patches come cell by cell, and the projector
// finds each cell's in one run. The config and the tile must outlive it.
class Patches {
 public:
  Patches(const VisionConfig& config, const Pixels& tile);

  std::int64_t count() const { return grid_.area(); }
  // The row of a patch in the table of positions.
  std::int32_t position(std::int64_t patch) const;
  // Its pixels, normalised, as [colour][y][x].
  void write_pixels(std::int64_t patch, std::span<float> out) const;
  // The resampler's mark of its place: the sines and the cosines of its column, and then those of its row.
  void write_waves(std::int64_t patch, std::span<float> out) const;

 private:
  struct Place {
    std::int64_t column, row;
  };
  Place place_of(std::int64_t patch) const;

  const VisionConfig& config_;
  const Pixels& tile_;
  Size grid_;
};

// Where patch `index` of `count` along an axis lies in a table of positions with `side` along it.
std::int64_t position_bucket(std::int64_t index, std::int64_t count, std::int64_t side);

}  // namespace longreach::models
