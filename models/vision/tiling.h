#pragma once

#include <optional>
#include <string>

#include "models/checkpoint/vision_config.h"
#include "models/vision/pixels.h"

namespace longreach::models {

// How one image is shown to a tower: stretched over a grid of equal tiles, and whole, as an overview. Tiles
// count in the order of the prompt.
struct Tiling {
  std::int64_t columns = 0;  // Both 0 if the overview is all that there is.
  std::int64_t rows = 0;
  Size tile;
  std::optional<Size> overview;
  bool overview_first = false;
  // If set, the image is resized to this on its way to the grid, and the overview is made of the grid.
  std::optional<Size> detour;

  std::int64_t tiles() const { return columns * rows + (overview ? 1 : 0); }
  bool operator==(const Tiling&) const = default;
};

// By the rule of the model's authors. `max_tiles` bounds the grid, in place of the config's limit. The image
// must be within kMostAspect.
Tiling plan_tiling(const TilingConfig& config, Size image, std::optional<std::int64_t> max_tiles = {});

// The most memory that cut_tiles takes, beside the image itself and a copy of that.
std::int64_t cutting_bytes(const TilingConfig& config);

std::vector<Pixels> cut_tiles(const Pixels& image, const Tiling& tiling, Filter filter);

// What stands for the image in a prompt, with one row token for each tile. `index` counts the prompt's
// images.
std::string write_markup(const ImageMarkup& markup, const Tiling& tiling, std::int64_t index);

}  // namespace longreach::models
