#include "models/vision/image_file.h"

#include <fmt/core.h>
#include <openssl/sha.h>

#include <algorithm>

#include "models/printable.h"
#include "models/vision/codecs.h"

namespace longreach::models {
namespace {

// JPEG's own limit. Resizing takes some memory for each row and column.
constexpr std::int64_t kLongestSide = 65535;

struct Codec {
  std::size_t offset;
  std::string_view signature;
  ImageHeader (*read_header)(std::string_view file);
  Pixels (*decode)(std::string_view file);
};

constexpr Codec kCodecs[] = {{0, "\xFF\xD8\xFF", read_jpeg_header, decode_jpeg},
                             {0, "\x89PNG", read_png_header, decode_png},
                             {8, "WEBPVP8", read_webp_header, decode_webp}};

const Codec* find_codec(std::string_view head) {
  for (const Codec& codec : kCodecs) {
    if (head.size() > codec.offset && head.substr(codec.offset).starts_with(codec.signature)) return &codec;
  }
  return nullptr;
}

ImageHeader read_header(std::string_view file, std::int64_t most_pixels) {
  const Codec* codec = find_codec(file);
  if (codec == nullptr) throw ImageError("is not a JPEG, PNG or WebP image. Convert it to one of those.");
  const ImageHeader header = codec->read_header(file);
  const auto [width, height] = header.size;
  if (std::max(width, height) > kMostAspect * std::min(width, height)) {
    throw ImageError(
        fmt::format("has {} x {} pixels, and one side may be only {} times the other. Cut it into parts.",
                    width, height, kMostAspect));
  }
  if (std::max(width, height) <= kLongestSide && width * height <= most_pixels) return header;
  throw ImageError(fmt::format("has {} x {} pixels, and the limit is {}. Scale it down.", width, height,
                               width * height > most_pixels ? fmt::format("{} in all", most_pixels)
                                                            : fmt::format("{} a side", kLongestSide)));
}

}  // namespace

bool is_image(std::string_view head) { return find_codec(head) != nullptr; }

Size measure_image(std::string_view file, std::int64_t most_pixels) {
  const auto [size, orientation] = read_header(file, std::min(most_pixels, kMostPixels));
  return upright_size(size, orientation);
}

Pixels decode_image(std::string_view file) {
  const int orientation = read_header(file, kMostPixels).orientation;
  return make_upright(find_codec(file)->decode(file), orientation);
}

std::array<std::uint8_t, 32> image_digest(std::string_view file) {
  std::array<std::uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(file.data()), file.size(), digest.data());
  return digest;
}

void throw_damaged_image(std::string_view format, std::string_view cause) {
  throw ImageError(fmt::format("is a {} image that is damaged or cut short{}. Fetch or save it again.",
                               format, cause.empty() ? "" : fmt::format(" ({})", printable(cause))));
}

Pixels on_white(Size size, std::span<const std::uint8_t> rgba) {
  Pixels pixels(size);
  for (std::int64_t i = 0; i < size.area(); ++i) {
    const int alpha = rgba[4 * i + 3];
    for (std::int64_t c = 0; c < Pixels::kColours; ++c)
      pixels.bytes[Pixels::kColours * i + c] = (rgba[4 * i + c] * alpha + 255 * (255 - alpha) + 127) / 255;
  }
  return pixels;
}

}  // namespace longreach::models
