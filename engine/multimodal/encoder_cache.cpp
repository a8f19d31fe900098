#include "engine/multimodal/encoder_cache.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "memory/error.h"

namespace longreach {
namespace {

std::int64_t row_bytes(const models::DecoderConfig& config) {
  return config.hidden_size * std::int64_t{sizeof(float)};
}
std::int64_t tile_bytes(const models::DecoderConfig& config) {
  return config.vision->tile_rows() * row_bytes(config);
}

// A tile that lies on two pages is wanted twice, and without a store a reread one is wanted again.
std::int64_t remembered_tiles(const models::DecoderConfig& config) {
  constexpr std::int64_t kBytes = 32 << 20;
  return std::max<std::int64_t>(kBytes / tile_bytes(config), 2);
}

}  // namespace

std::int64_t EncoderCache::ram_bytes(const models::DecoderConfig& config, std::int64_t most_pixels) {
  if (most_pixels == 0) return 0;
  return most_pixels * kDecodingBytesPerPixel + models::cutting_bytes(config.vision->tiling) +
         (remembered_tiles(config) + 1) * tile_bytes(config) + kernels::kPageTokens * row_bytes(config);
}

std::vector<float> EncoderCache::show(std::span<const models::Token> tokens) {
  const std::int64_t tile_rows = with_.config.vision->tile_rows();
  const std::int64_t hidden_size = with_.config.hidden_size;
  std::vector<float> rows;
  rows.reserve(std::ranges::count_if(tokens, [](models::Token token) { return token < 0; }) * hidden_size);
  for (const models::Token token : tokens) {
    if (token >= 0) continue;
    const SharedPicture picture = with_.images.of_token(token);
    const std::int64_t row = picture->row_of(token);
    const auto values =
        rows_of(*picture, row / tile_rows).subspan(row % tile_rows * hidden_size, hidden_size);
    rows.insert(rows.end(), values.begin(), values.end());
  }
  return rows;
}

storage::RowsShape EncoderCache::rows_shape(const Picture& picture) const {
  return {{picture.image, storage::Hasher().add(with_.fingerprint).add(picture.digest).digest().low},
          picture.tiling.tiles(),
          tile_bytes(with_.config)};
}

std::span<const float> EncoderCache::rows_of(const Picture& picture, std::int64_t tile) {
  const auto known = std::ranges::find_if(
      remembered_, [&](const Tile& other) { return other.picture == picture.digest && other.index == tile; });
  if (known != remembered_.end()) {
    remembered_.splice(remembered_.begin(), remembered_, known);
    return known->rows;
  }
  if (std::ssize(remembered_) == remembered_tiles(with_.config)) remembered_.pop_back();
  const storage::RowsShape shape = rows_shape(picture);
  Tile fresh{picture.digest, tile, std::vector<float>(shape.tile_bytes / sizeof(float))};
  if (with_.store == nullptr ||
      !read_tile(*with_.store, shape, tile, std::as_writable_bytes(std::span(fresh.rows)))) {
    encode(picture, fresh);
    if (with_.store != nullptr) write_tile(*with_.store, shape, tile, std::as_bytes(std::span(fresh.rows)));
  }
  return remembered_.emplace_front(std::move(fresh)).rows;
}

void EncoderCache::encode(const Picture& picture, Tile& tile) {
  if (picture.size.area() > with_.most_pixels) {
    throw memory::CapacityError(
        fmt::format("An image of {} pixels is larger than the engine was planned for.\nMake an engine with "
                    "more image_pixels.",
                    picture.size.area()));
  }
  if (cut_tiles_.empty() || cut_picture_ != picture.digest) {
    cut_tiles_.clear();
    cut_tiles_ = cut_tiles(decode_image(*picture.file), picture.tiling, with_.config.vision->tiling.filter);
    cut_picture_ = picture.digest;
  }
  tile.rows = with_.tower(cut_tiles_[tile.index]);
  ++encoded_tiles_;
  if (!std::ranges::all_of(tile.rows, [](float x) { return std::isfinite(x); })) {
    throw std::runtime_error(
        "The vision tower computed a value that is not finite.\nIts weights may be damaged: fetch the "
        "checkpoint again.");
  }
}

}  // namespace longreach
