#include "engine/vision/picker.h"

#include <algorithm>

#include "engine/engine_parts.h"
#include "engine/search/pictures.h"
#include "engine/vision/marks.h"

namespace longreach {
namespace {

// Of several pictures that are reread together.
std::int64_t allowance(std::int64_t trained_length) {
  return std::min<std::int64_t>(trained_length / 2, 8 << 10);
}

std::vector<Extent> candidates_of(const PromptMap& map, std::span<const Extent> attached) {
  return attached.empty() ? pictures_of(map) : std::vector(attached.begin(), attached.end());
}

}  // namespace

std::int64_t picture_scratch_tokens(const models::DecoderConfig& config, std::int64_t most,
                                    std::int64_t total) {
  return total == 0
             ? 0
             : std::max(most + Impression::kScratchTokens, std::min(total, allowance(config.trained_length)));
}

SharedPicture Picker::picture_at(const PromptMap& map, const Extent& extent) const {
  return model_.gallery.holding(find_marks(extent.of(map.text)).front().first_row);
}

bool Picker::fit(const PromptMap& map, std::span<const Extent> pictures) const {
  constexpr std::int64_t kHeadingTokens = 16;
  std::int64_t tokens = 0;
  for (const Extent& picture : pictures)
    tokens += map.token_at(picture.end) - map.token_at(picture.begin) + kHeadingTokens;
  const std::int64_t trained =
      std::min(model_.config.trained_length, engine_.parts().plan.settings.trained_length);
  return pictures.size() == 1 || (!pictures.empty() && tokens <= allowance(trained));
}

bool Picker::look_at_next(const PromptMap& map, std::span<const Extent> attached, const Observer& observer) {
  if (fit(map, attached)) return false;
  for (const Extent& extent : candidates_of(map, attached)) {
    const SharedPicture picture = picture_at(map, extent);
    if (album_.find(picture) != nullptr) continue;
    album_.get(picture, observer);
    return true;
  }
  return false;
}

PictureChoice Picker::choose(const PromptMap& map, std::span<const Extent> attached, std::string_view topic,
                             std::span<const Sense> senses, const Observer& observer) {
  const std::vector<Extent> candidates = candidates_of(map, attached);
  if (candidates.empty()) return {};
  const bool text_speaks = text_speaks_of(map, senses);
  if (fit(map, attached)) return {candidates, text_speaks};

  std::vector<const Impression*> impressions;
  impressions.reserve(candidates.size());
  bool looked = false;
  Observer counting = observer;
  counting.progress = [&](const Progress& /*step*/) {
    looked = true;
    observer.progress({Stage::kLook, {}, std::ssize(impressions), std::ssize(candidates)});
  };
  for (const Extent& extent : candidates)
    impressions.push_back(&album_.get(picture_at(map, extent), counting));
  if (looked) counting.progress({});

  const auto [index, named] = match_picture(impressions, model_.tokenizer, topic);
  if (named || !attached.empty() || candidates.size() == map.documents.size())
    return {{candidates[index]}, text_speaks};
  return text_speaks ? PictureChoice() : PictureChoice{{candidates[index]}};
}

}  // namespace longreach
