#pragma once

#include <functional>
#include <list>
#include <vector>

#include "engine/multimodal/image_registry.h"
#include "models/decoder/config.h"

namespace longreach {

// Gives the decoder the rows of pictures, a tile at a time: from the few that it remembers, else from the
// store, else from the tower. All that it is given must outlive it.
class EncoderCache {
 public:
  struct Dependencies {
    const models::DecoderConfig& config;
    std::function<std::vector<float>(const Pixels& tile)> tower;
    const ImageRegistry& images;
    const storage::Folder* store;  // Null if nothing is kept.
    storage::Digest fingerprint;   // Of all that shapes rows, but for the picture.
    std::int64_t most_pixels;
  };

  explicit EncoderCache(Dependencies with) : with_(std::move(with)) {}

  // The most that it takes of the host, whatever the number of images.
  static std::int64_t ram_bytes(const models::DecoderConfig& config, std::int64_t most_pixels);

  // The rows of those tokens that are a picture's. Throws ImageError for one that cannot be decoded.
  std::vector<float> show(std::span<const models::Token> tokens);

  storage::RowsShape rows_shape(const Picture& picture) const;
  std::int64_t encoded_tiles() const { return encoded_tiles_; }

 private:
  struct Tile {
    storage::Digest picture;
    std::int64_t index = 0;
    std::vector<float> rows;
  };

  std::span<const float> rows_of(const Picture& picture, std::int64_t tile);
  void encode(const Picture& picture, Tile& tile);

  Dependencies with_;
  std::list<Tile> remembered_;  // The last used comes first.
  storage::Digest cut_picture_;
  std::vector<Pixels> cut_tiles_;
  std::int64_t encoded_tiles_ = 0;
};

}  // namespace longreach
