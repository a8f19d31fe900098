#include "engine/vision/eye.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "memory/error.h"

namespace longreach {
namespace {

std::int64_t tile_bytes(const models::TowerShape& shape) {
  return shape.config.tile_rows() * shape.decoder_width * std::int64_t{sizeof(float)};
}

// A tile that lies on two pages is wanted twice, and without a store a reread one is wanted again.
std::int64_t remembered_tiles(const models::TowerShape& shape) {
  constexpr std::int64_t kBytes = 32 << 20;
  return std::max<std::int64_t>(kBytes / tile_bytes(shape), 2);
}

}  // namespace

Eye::Eye(const Means& means)
    : means_(means), tower_(means.shape, means.weights, means.workspace, means.device) {}

std::int64_t Eye::ram_bytes(const models::TowerShape& shape, const models::Tower::Workspace& workspace,
                            std::int64_t most_pixels) {
  const std::int64_t decoding =
      most_pixels * kDecodingBytesPerPixel + models::cutting_bytes(shape.config.tiling);
  return most_pixels == 0 ? 0
                          : decoding + workspace.host_bytes() + remembered_tiles(shape) * tile_bytes(shape);
}

void Eye::show(std::span<const models::Token> tokens, kernels::Matrix rows) {
  const std::int64_t tile_rows = means_.shape.config.tile_rows();
  for (std::int64_t i = 0; i < rows.rows;) {
    if (tokens[i] >= 0) {
      ++i;
      continue;
    }
    const SharedPicture picture = means_.gallery.of_token(tokens[i]);
    std::int64_t row = picture->row_of(tokens[i]);
    const std::int64_t tile = row / tile_rows;
    const std::span<const float> from = rows_of(*picture, tile);
    std::vector<kernels::Copy> copies;
    for (; i < rows.rows && row / tile_rows == tile && tokens[i] == picture->token(row); ++i, ++row) {
      const auto bytes = std::as_bytes(from.subspan(row % tile_rows * rows.cols, rows.cols));
      copies.push_back({reinterpret_cast<std::byte*>(rows.row(i)), bytes.data(), bytes.size()});
    }
    means_.device.copy(copies, kernels::Stream::kCompute);
    means_.device.record(kernels::Stream::kCompute)->synchronize();
  }
}

storage::RowsShape Eye::rows_shape(const Picture& picture) const {
  return {{picture.image, storage::Hasher().add(means_.fingerprint).add(picture.digest).digest().low},
          picture.tiling.tiles(),
          tile_bytes(means_.shape)};
}

std::span<const float> Eye::rows_of(const Picture& picture, std::int64_t tile) {
  const auto known = std::ranges::find_if(
      remembered_, [&](const Tile& other) { return other.picture == picture.digest && other.index == tile; });
  if (known != remembered_.end()) {
    remembered_.splice(remembered_.begin(), remembered_, known);
    return known->rows;
  }
  if (std::ssize(remembered_) == remembered_tiles(means_.shape)) remembered_.pop_back();
  const storage::RowsShape shape = rows_shape(picture);
  Tile fresh{picture.digest, tile, std::vector<float>(shape.tile_bytes / sizeof(float))};
  const auto bytes = std::as_writable_bytes(std::span(fresh.rows));
  if (means_.store == nullptr || !read_tile(*means_.store, shape, tile, bytes)) {
    encode(picture, fresh);
    if (means_.store != nullptr) write_tile(*means_.store, shape, tile, bytes);
  }
  return remembered_.emplace_front(std::move(fresh)).rows;
}

void Eye::encode(const Picture& picture, Tile& tile) {
  if (picture.size.area() > means_.most_pixels) {
    throw memory::CapacityError(
        fmt::format("An image of {} pixels is larger than the engine was planned for.\nMake an engine with "
                    "more image_pixels.",
                    picture.size.area()));
  }
  if (cut_tiles_.empty() || cut_picture_ != picture.digest) {
    cut_tiles_.clear();
    cut_tiles_ = cut_tiles(decode_image(*picture.file), picture.tiling, means_.shape.config.tiling.filter);
    cut_picture_ = picture.digest;
  }
  tower_.encode(cut_tiles_[tile.index], tile.rows);
  ++encoded_tiles_;
  if (!std::ranges::all_of(tile.rows, [](float x) { return std::isfinite(x); })) {
    throw std::runtime_error(
        "The vision tower computed a value that is not finite.\nIts weights may be damaged: fetch the "
        "checkpoint again.");
  }
}

}  // namespace longreach
