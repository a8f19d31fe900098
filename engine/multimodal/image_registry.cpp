#include "engine/multimodal/image_registry.h"

#include <fmt/core.h>

#include <limits>
#include <stdexcept>
#include <utility>

namespace longreach {
namespace {

using models::Token;

constexpr std::int64_t kRows = std::numeric_limits<Token>::max();

storage::Digest digest_of(std::string_view file, const models::Tiling& tiling) {
  const auto& [columns, rows, tile, overview, overview_first, detour] = tiling;
  const auto sum = models::image_digest(file);
  storage::Hasher hasher;
  hasher.add_bytes(std::as_bytes(std::span(sum))).add(columns, rows, overview_first);
  for (const models::Size size : {tile, overview.value_or(models::Size()), detour.value_or(models::Size())})
    hasher.add(size.width, size.height);
  return hasher.digest();
}

// Calls visit(picture, index) for each of the tokens that is a row.
template <class Visit>
void for_each_row(const ImageRegistry& images, std::span<const Token> tokens, const Visit& visit) {
  SharedPicture picture;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= 0) continue;
    if (!picture || picture->row_of(tokens[i]) < 0 || picture->row_of(tokens[i]) >= picture->rows)
      picture = images.of_token(tokens[i]);
    visit(picture, i);
  }
}

}  // namespace

std::string ImageRegistry::why_text_alone() const {
  if (unread_towers_.empty()) return "reads only text";
  return fmt::format("reads only text here, since the vision tower of {} is not implemented", unread_towers_);
}

SharedPicture ImageRegistry::add(const ImageFile& file, std::optional<std::int64_t> max_tiles) const {
  if (vision_ == nullptr) {
    throw ImageError(
        fmt::format("is an image, and this model {}. Choose one that sees, such as "
                    "HuggingFaceTB/SmolVLM-256M-Instruct.",
                    why_text_alone()));
  }
  if (max_tiles && (*max_tiles < 1 || *max_tiles > models::kMostTiles))
    throw std::invalid_argument(fmt::format("--max-tiles must be from 1 to {}.", models::kMostTiles));
  const models::Size size = measure_image(*file);
  const models::Tiling tiling = plan_tiling(vision_->tiling, size, max_tiles);
  Picture picture{file,
                  size,
                  tiling,
                  storage::image_id(*file),
                  digest_of(*file, tiling),
                  0,
                  tiling.tiles() * vision_->tile_rows()};

  const std::scoped_lock lock(mutex_);
  if (by_first_row_.size() > 2 * tidy_size_) {
    const auto gone = [](const auto& entry) { return entry.second.expired(); };
    std::erase_if(by_first_row_, gone);
    std::erase_if(by_digest_, gone);
    tidy_size_ = by_first_row_.size();
  }
  std::weak_ptr<const Picture>& known = by_digest_[picture.digest];
  if (SharedPicture same = known.lock()) return same;
  picture.first_row = free_rows(picture.rows);
  auto shared = std::make_shared<const Picture>(std::move(picture));
  known = by_first_row_[shared->first_row] = shared;
  return shared;
}

// Rows are given out in turn, so that a context which still has the tokens of a picture that has gone does
// not take them for the next one's. They come round again only after some millions of pictures.
std::int64_t ImageRegistry::free_rows(std::int64_t count) const {
  for (;;) {
    if (next_row_ + count > kRows) next_row_ = 0;
    const auto next = by_first_row_.lower_bound(next_row_);
    if (next == by_first_row_.end() || next->first >= next_row_ + count)
      return std::exchange(next_row_, next_row_ + count);
    if (const SharedPicture kept = next->second.lock()) {
      next_row_ = kept->first_row + kept->rows;
    } else {
      by_first_row_.erase(next);
    }
  }
}

SharedPicture ImageRegistry::holding(std::int64_t row) const {
  const std::scoped_lock lock(mutex_);
  const auto next = by_first_row_.upper_bound(row);
  SharedPicture picture = next != by_first_row_.begin() ? std::prev(next)->second.lock() : nullptr;
  if (picture && row < picture->first_row + picture->rows) return picture;
  throw std::invalid_argument(
      fmt::format("Token {} is neither text nor part of an image that is in use.", -1 - row));
}

std::vector<SharedPicture> ImageRegistry::pictures_in(std::span<const Token> tokens) const {
  std::vector<SharedPicture> pictures;
  for_each_row(*this, tokens, [&](const SharedPicture& picture, std::size_t /*index*/) {
    if (pictures.empty() || pictures.back() != picture) pictures.push_back(picture);
  });
  return pictures;
}

std::vector<Token> ImageRegistry::lasting(std::span<const Token> tokens) const {
  std::vector<Token> stored(tokens.begin(), tokens.end());
  for_each_row(*this, tokens, [&](const SharedPicture& picture, std::size_t i) {
    const std::uint64_t hash =
        XXH3_64bits_withSeed(&picture->digest, sizeof picture->digest, picture->row_of(tokens[i]));
    stored[i] = static_cast<Token>(hash) | std::numeric_limits<Token>::min();
  });
  return stored;
}

}  // namespace longreach
