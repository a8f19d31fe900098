#include "models/vision/tiling.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/tensor.h"

// Each rule keeps its authors' order of arithmetic, since one rounding can decide a grid.
namespace longreach::models {
namespace {

double real(std::int64_t count) { return static_cast<double>(count); }
double aspect_of(Size size) { return real(size.width) / real(size.height); }

// Calls visit({columns, rows}) for each grid of `least` to `most` tiles: by their count, and then by columns.
template <class Visit>
void for_each_grid(std::int64_t least, std::int64_t most, const Visit& visit) {
  for (std::int64_t count = least; count <= most; ++count) {
    for (std::int64_t columns = 1; columns <= count; ++columns) {
      if (count % columns == 0) visit(Size{columns, count / columns});
    }
  }
}

// InternVL: the grid that is nearest in shape. Of equals, the largest that the image half fills.
Tiling by_nearest_grid(const TilingConfig& config, Size image, std::int64_t most) {
  const Size tile{config.side, config.side};
  Size best;
  double least = std::numeric_limits<double>::infinity();
  for_each_grid(std::min(config.min_tiles, most), most, [&](Size grid) {
    const double gap = std::abs(aspect_of(image) - aspect_of(grid));
    if (gap < least || (gap == least && 2 * image.area() > tile.area() * grid.area())) best = grid;
    least = std::min(least, gap);
  });
  return {best.width, best.height, tile,
          config.overview && best.area() > 1 ? std::optional(tile) : std::nullopt};
}

// To the nearest multiple, and of two the even one.
std::int64_t snap(double length, std::int64_t step) {
  return std::max<std::int64_t>(std::llrint(length / real(step)), 1) * step;
}

// That shape, in whole patches, at about the area of a square tile.
Size fit(const TilingConfig& config, Size shape) {
  const double height = std::floor(real(config.side) / std::sqrt(aspect_of(shape)));
  return {snap(std::floor(height * aspect_of(shape)), config.patch), snap(height, config.patch)};
}

// MiniCPM-V: about as many slices as the image has the area for, and as near to squares as can be.
Tiling by_slices(const TilingConfig& config, Size image, std::int64_t most) {
  Tiling tiling{.overview = fit(config, image), .overview_first = true};
  const std::int64_t count = std::min(kernels::ceil_div(image.area(), config.side * config.side), most);
  if (count <= 1) return tiling;
  double least = std::numeric_limits<double>::infinity();
  for_each_grid(std::max<std::int64_t>(count - 1, 2), std::min(count + 1, most), [&](Size grid) {
    const double gap = std::abs(std::log(aspect_of(image)) - std::log(aspect_of(grid)));
    if (gap >= least) return;
    least = gap;
    tiling.columns = grid.width;
    tiling.rows = grid.height;
  });
  tiling.tile = fit(config, {snap(real(image.width), tiling.columns) / tiling.columns,
                             snap(real(image.height), tiling.rows) / tiling.rows});
  return tiling;
}

// SmolVLM: the longest edge gets a fixed number of tiles, and the other as many as it reaches into.
Tiling by_longest_edge(const TilingConfig& config, Size image, std::int64_t most) {
  const bool unsplit = most == 1 && config.unsplit_edge > 0;
  const std::int64_t edge =
      unsplit ? config.unsplit_edge : config.side * static_cast<std::int64_t>(std::sqrt(real(most)));
  const bool wide = image.width >= image.height;
  const auto with_edge = [&](Size shape, std::int64_t step) {
    const double other = wide ? real(edge) / aspect_of(shape) : real(edge) * aspect_of(shape);
    const std::int64_t rounded =
        std::max<std::int64_t>(kernels::round_up(static_cast<std::int64_t>(other), step), 1);
    return wide ? Size{edge, rounded} : Size{rounded, edge};
  };
  const Size detour = with_edge(image, 2);
  const Size grid = with_edge(detour, config.side);
  const Size tile{config.side, config.side};
  if (unsplit || grid == tile) return {.overview = tile, .detour = detour};
  return {grid.width / config.side, grid.height / config.side, tile, tile, false, detour};
}

Pixels crop(const Pixels& sheet, Size tile, std::int64_t column, std::int64_t row) {
  Pixels part(tile);
  for (std::int64_t y = 0; y < tile.height; ++y)
    std::copy_n(sheet.at(column * tile.width, row * tile.height + y), tile.width * Pixels::kColours,
                part.at(0, y));
  return part;
}

}  // namespace

Tiling plan_tiling(const TilingConfig& config, Size image, std::optional<std::int64_t> max_tiles) {
  using enum TilingConfig::Rule;
  const auto rule = config.rule == kSlices        ? by_slices
                    : config.rule == kLongestEdge ? by_longest_edge
                                                  : by_nearest_grid;
  return rule(config, image, max_tiles.value_or(config.max_tiles));
}

std::int64_t cutting_bytes(const TilingConfig& config) {
  // The detour, the grid and the tiles, of which a slice may be half as large again.
  return 4 * (kMostTiles + 1) * config.side * config.side * Pixels::kColours;
}

std::vector<Pixels> cut_tiles(const Pixels& image, const Tiling& tiling, Filter filter) {
  const Pixels detoured = tiling.detour ? resize(image, *tiling.detour, filter) : Pixels();
  const Pixels& source = tiling.detour ? detoured : image;
  if (tiling.columns == 0) return {resize(source, *tiling.overview, filter)};
  const Pixels sheet =
      resize(source, {tiling.columns * tiling.tile.width, tiling.rows * tiling.tile.height}, filter);
  std::vector<Pixels> tiles;
  tiles.reserve(tiling.tiles());
  for (std::int64_t i = 0; i < tiling.columns * tiling.rows; ++i)
    tiles.push_back(crop(sheet, tiling.tile, i % tiling.columns, i / tiling.columns));
  if (tiling.overview) {
    tiles.insert(tiling.overview_first ? tiles.begin() : tiles.end(),
                 resize(tiling.detour ? sheet : image, *tiling.overview, filter));
  }
  return tiles;
}

std::string write_markup(const ImageMarkup& markup, const Tiling& tiling, std::int64_t index) {
  const auto write = [&](const std::string& format, std::int64_t row = 0, std::int64_t column = 0) {
    return fmt::format(fmt::runtime(format), fmt::arg("rows", markup.row_token), fmt::arg("image", index),
                       fmt::arg("row", row), fmt::arg("column", column));
  };
  std::string grid;
  for (std::int64_t row = 1; row <= tiling.rows; ++row) {
    for (std::int64_t column = 1; column <= tiling.columns; ++column) grid += write(markup.tile, row, column);
    grid += row < tiling.rows ? markup.between_rows : markup.after_grid;
  }
  const std::string overview = tiling.overview ? write(markup.overview) : "";
  return write(markup.opening) + (tiling.overview_first ? overview + grid : grid + overview) + markup.closing;
}

}  // namespace longreach::models
