#pragma once

#include <array>
#include <optional>
#include <string>

#include "models/vision/pixels.h"
#include "models/vision/resize.h"

namespace longreach::models {

// How an image is cut into tiles: tiling.cpp has the rules.
struct TilingConfig {
  enum class Rule { kNearestGrid, kSlices, kLongestEdge };

  Rule rule = Rule::kNearestGrid;
  std::int64_t side = 0;  // Of a tile in pixels. A slice has about the area of such a square.
  std::int64_t patch = 0;
  std::int64_t min_tiles = 1;
  std::int64_t max_tiles = 1;
  bool overview = true;  // Whether several tiles come with one of the whole image.
  Filter filter = Filter::kBicubic;
  std::array<float, 3> mean{0.5F, 0.5F, 0.5F};
  std::array<float, 3> deviation{0.5F, 0.5F, 0.5F};
  std::int64_t unsplit_edge = 0;  // If set, an image of one tile is first given this longest edge.
  bool splits = true;             // Unless MiniCPM-V's slice_mode is off. Then max_tiles is 1.
};

// How an image stands in a prompt. These are formats for fmt, in which {rows} is a tile's rows, {row} and
// {column} are its place from 1, and {image} counts a prompt's images from 0.
struct ImageMarkup {
  std::string row_token;  // The control token whose embeddings are replaced.
  std::string opening, overview, tile, between_rows, after_grid, closing;
  std::string before, after;  // What parts an image from a message's text.
  bool eats_space = false;    // Whether the template's space before a message goes, if an image starts that.
};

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
