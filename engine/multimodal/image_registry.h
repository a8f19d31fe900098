#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/image.h"
#include "models/encoder/vision_config.h"
#include "models/text/segment.h"
#include "storage/digest.h"
#include "storage/image_rows.h"

// An image is rows of the same pages as text. Among a context's tokens, each of its rows is a negative
// number, which the model's registry gave out and can trace back.
namespace longreach {

// An image as one model sees it.
struct Picture {
  ImageFile file;
  models::Size size;
  models::Tiling tiling;
  storage::ImageId image = 0;
  storage::Digest digest;  // Of the file and the tiling.
  std::int64_t first_row = 0;
  std::int64_t rows = 0;

  models::Token token(std::int64_t row) const { return static_cast<models::Token>(-1 - first_row - row); }
  std::int64_t row_of(models::Token token) const { return -1 - std::int64_t{token} - first_row; }
};

// Whoever has a picture's placeholder or its tokens must keep the picture.
using SharedPicture = std::shared_ptr<const Picture>;

// The pictures that are in use. Any thread may use it.
class ImageRegistry {
 public:
  // `vision` is null for a model of text, and else must outlive it.
  explicit ImageRegistry(const models::VisionConfig* vision, std::string unread_towers = {})
      : vision_(vision), unread_towers_(std::move(unread_towers)) {}

  // For a model of text, the end of a sentence that starts "This model ".
  std::string why_text_alone() const;

  // The same image gives the same tokens for as long as it is kept. Only its headers are read. Throws
  // ImageError, and std::invalid_argument for a limit that makes no sense.
  SharedPicture add(const ImageFile& file, std::optional<std::int64_t> max_tiles) const;

  // The picture that has this row. Throws std::invalid_argument if none has.
  SharedPicture holding(std::int64_t row) const;
  SharedPicture of_token(models::Token token) const { return holding(-1 - std::int64_t{token}); }

  // Those that the tokens have rows of, in order.
  std::vector<SharedPicture> pictures_in(std::span<const models::Token> tokens) const;
  // The tokens as the store has them: each row is a hash of what it shows, the same in every process.
  std::vector<models::Token> lasting(std::span<const models::Token> tokens) const;

 private:
  std::int64_t free_rows(std::int64_t count) const;

  const models::VisionConfig* vision_;
  std::string unread_towers_;
  mutable std::mutex mutex_;
  mutable std::map<std::int64_t, std::weak_ptr<const Picture>> by_first_row_;
  mutable std::map<storage::Digest, std::weak_ptr<const Picture>> by_digest_;
  mutable std::int64_t next_row_ = 0;
  mutable std::size_t tidy_size_ = 0;  // Of the maps, when they were last rid of pictures that have gone.
};

}  // namespace longreach
