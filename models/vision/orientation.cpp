#include "models/vision/codecs.h"

#include <algorithm>

namespace longreach::models {
namespace {

using namespace std::string_view_literals;

constexpr std::uint64_t kOrientationTag = 0x0112;
constexpr std::uint64_t kShortType = 3;
constexpr std::uint64_t kEntryBytes = 12;

bool swaps_axes(int orientation) { return orientation >= 5; }

}  // namespace

// The data is a TIFF file, whose first directory has entries of a tag, a type, a count and a value.
int orientation_in(std::string_view exif) {
  if (exif.starts_with("Exif\0\0"sv)) exif.remove_prefix(6);
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 1;
  const auto number = [&](std::uint64_t offset, std::uint64_t size) {
    std::uint64_t value = 0;
    for (std::uint64_t i = 0; i < size && offset + size <= exif.size(); ++i)
      value = value << 8 | static_cast<std::uint8_t>(exif[offset + (big_endian ? i : size - 1 - i)]);
    return value;
  };
  const std::uint64_t directory = number(4, 4);
  for (std::uint64_t i = 0, count = number(directory, 2); i < count; ++i) {
    const std::uint64_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const std::uint64_t value = number(entry + 8, number(entry + 2, 2) == kShortType ? 2 : 4);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

Size upright_size(Size stored, int orientation) {
  return swaps_axes(orientation) ? Size{stored.height, stored.width} : stored;
}

Pixels make_upright(Pixels stored, int orientation) {
  if (orientation == 1) return stored;
  // Which of the stored axes run backwards.
  const bool leftwards = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool upwards = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const auto [width, height] = stored.size;
  Pixels upright(upright_size(stored.size, orientation));
  for (std::int64_t y = 0; y < height; ++y) {
    for (std::int64_t x = 0; x < width; ++x) {
      std::copy_n(stored.at(leftwards ? width - 1 - x : x, upwards ? height - 1 - y : y), Pixels::kColours,
                  swaps_axes(orientation) ? upright.at(y, x) : upright.at(x, y));
    }
  }
  return upright;
}

}  // namespace longreach::models
