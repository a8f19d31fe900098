#pragma once

#include <array>
#include <string>
#include <string_view>

#include "models/vision/pixels.h"

// JPEG, PNG and WebP files, told apart by their contents. Any thread may call these. Failures are ImageError.
namespace longreach::models {

// Above the 108 million of the largest usual cameras.
inline constexpr std::int64_t kMostPixels = 128 << 20;
// Of one side to the other. In a thinner image, a slice would have too many patches.
inline constexpr std::int64_t kMostAspect = 200;
// While a file is decoded. The most is for a lossless WebP: its own pixels, two canvases, and the result.
inline constexpr std::int64_t kDecodingBytesPerPixel = 15;

// `head` is the file's first 16 bytes, or more.
bool is_image(std::string_view head);

// The upright size, from the headers alone.
Size measure_image(std::string_view file, std::int64_t most_pixels = kMostPixels);

// Upright, and on white where it is transparent. Of an animation, the first frame.
Pixels decode_image(std::string_view file);

// SHA-256, so that no one can make a file that passes for another.
std::array<std::uint8_t, 32> image_digest(std::string_view file);

std::string encode_png(const Pixels& pixels);

}  // namespace longreach::models
