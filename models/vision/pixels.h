#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

namespace longreach::models {

// An image cannot be used. The message goes on from its name, as in "photo.jpg is ...", and has the remedy.
class ImageError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

// In the grid of one image. InternVL's authors go as far.
inline constexpr std::int64_t kMostTiles = 40;

struct Size {
  std::int64_t width = 0;
  std::int64_t height = 0;

  std::int64_t area() const { return width * height; }
  bool operator==(const Size&) const = default;
};

// Red, green and blue in a byte each, row by row.
struct Pixels {
  static constexpr std::int64_t kColours = 3;

  Pixels() = default;
  explicit Pixels(Size wanted) : size(wanted), bytes(wanted.area() * kColours) {}

  std::uint8_t* at(std::int64_t x, std::int64_t y) { return &bytes[(y * size.width + x) * kColours]; }
  const std::uint8_t* at(std::int64_t x, std::int64_t y) const {
    return &bytes[(y * size.width + x) * kColours];
  }

  Size size;
  std::vector<std::uint8_t> bytes;
};

}  // namespace longreach::models
