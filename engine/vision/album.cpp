#include "engine/vision/album.h"

#include <bit>

#include "engine/engine_parts.h"
#include "engine/fingerprint.h"

namespace longreach {
namespace {

// Raise it with any change to how impressions are formed.
constexpr int kImpressionVersion = 1;

}  // namespace

storage::RowsShape Album::stored_shape(const Engine::Parts& engine, const Picture& picture) {
  storage::Hasher variant;
  variant.add(kImpressionVersion).add(fingerprint(engine, engine.plan.settings)).add(picture.digest);
  return {{picture.image, variant.digest().low}, 1, sizeof(Impression::Entries)};
}

const Impression* Album::find(const SharedPicture& picture) {
  if (const auto leaf = leaves_.find(picture->digest); leaf != leaves_.end()) {
    leaf->second.picture = picture;
    return &leaf->second.impression;
  }
  const Engine::Parts& engine = engine_.parts();
  Impression stored;
  const bool found =
      engine.plan.keeps && read_tile(engine.team.node().folder(), stored_shape(engine, *picture), 0,
                                     std::as_writable_bytes(std::span(stored.entries)));
  return found ? &add(picture, stored) : nullptr;
}

const Impression& Album::get(const SharedPicture& picture, const Observer& observer) {
  if (const Impression* known = find(picture)) return *known;
  const Impression& formed = add(picture, Impression::form(engine_, model_, *picture, observer));
  if (const Engine::Parts& engine = engine_.parts(); engine.plan.keeps)
    write_tile(engine.team.node().folder(), stored_shape(engine, *picture), 0,
               std::as_bytes(std::span(formed.entries)));
  return formed;
}

const Impression& Album::add(const SharedPicture& picture, const Impression& impression) {
  // At every power of two, so that it costs little for each.
  if (std::has_single_bit(leaves_.size()))
    std::erase_if(leaves_, [](const auto& entry) { return entry.second.picture.expired(); });
  return (leaves_[picture->digest] = {picture, impression}).impression;
}

}  // namespace longreach
