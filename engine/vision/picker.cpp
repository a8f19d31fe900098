#include "engine/vision/picker.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/engine_parts.h"
#include "engine/vision/marks.h"

namespace longreach {
namespace {

// Each costs a reading of its picture.
constexpr std::size_t kMostRivals = 4;
constexpr float kRivalShare = 0.5F;  // Of the best one's votes.
constexpr float kVoteWorth = 4;      // Against the logarithm of a likelihood.

// Of several pictures that are reread together.
std::int64_t allowance(std::int64_t trained_length) {
  return std::min<std::int64_t>(trained_length / 2, 8 << 10);
}

std::vector<Extent> candidates_of(const PromptMap& map, std::span<const Extent> attached) {
  return attached.empty() ? pictures_of(map) : std::vector(attached.begin(), attached.end());
}

std::int64_t tokens_of(const PromptMap& map, std::span<const Extent> documents) {
  constexpr std::int64_t kHeadingTokens = 16;
  std::int64_t tokens = 0;
  for (const Extent& document : documents)
    tokens += map.token_at(document.end) - map.token_at(document.begin) + kHeadingTokens;
  return tokens;
}

}  // namespace

std::int64_t picture_scratch_tokens(const models::DecoderConfig& config, std::int64_t most,
                                    std::int64_t total) {
  return total == 0
             ? 0
             : std::max(most + Impression::kScratchTokens, std::min(total, allowance(config.trained_length)));
}

std::int64_t Picker::trained_length() const {
  return std::min(model_.config.trained_length, engine_.parts().plan.settings.trained_length);
}

SharedPicture Picker::picture_at(const PromptMap& map, const Extent& extent) const {
  return model_.gallery.holding(find_marks(extent.of(map.text)).front().first_row);
}

bool Picker::fit(const PromptMap& map, std::span<const Extent> pictures) const {
  return pictures.size() == 1 ||
         (!pictures.empty() && tokens_of(map, pictures) <= allowance(trained_length()));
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

std::vector<PictureMatch> Picker::rank(const PromptMap& map, std::span<const Extent> candidates,
                                       std::string_view topic, const Observer& observer) {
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
  return match_pictures(impressions, model_.tokenizer, topic);
}

Extent Picker::settle(const PromptMap& map, std::span<const Extent> candidates,
                      std::span<const PictureMatch> ranked, std::string_view topic,
                      const Observer& observer) {
  const auto close = [&](const PictureMatch& match) {
    return match.votes > kRivalShare * ranked.front().votes;
  };
  const auto rivals = ranked.first(std::min<std::size_t>(std::ranges::count_if(ranked, close), kMostRivals));
  if (rivals.size() < 2) return candidates[ranked.front().index];
  Observer quiet = observer;
  quiet.progress = [&](const Progress& step) { observer.progress({Stage::kAnswer, {}, step.done, 0}); };
  std::vector<float> scores;
  for (const PictureMatch& rival : rivals) {
    scores.push_back(
        kVoteWorth * rival.votes +
        likelihood_of_question(engine_, model_, *picture_at(map, candidates[rival.index]), topic, quiet));
  }
  return candidates[rivals[std::ranges::max_element(scores) - scores.begin()].index];
}

PictureChoice Picker::choose(const PromptMap& map, std::span<const Extent> attached, std::string_view topic,
                             std::span<const Sense> senses, const Observer& observer) {
  const std::vector<Extent> candidates = candidates_of(map, attached);
  if (candidates.empty()) return {};
  const bool text_speaks = text_speaks_of(map, senses);
  const auto choice_of = [&](std::vector<Extent> pictures, bool with_text) {
    // A quarter is left for the turns, the question and the answer.
    const std::int64_t room = std::max<std::int64_t>(trained_length() / 4 * 3 - tokens_of(map, pictures), 1);
    return PictureChoice{std::move(pictures), with_text ? room : 0};
  };
  if (fit(map, attached)) return choice_of(candidates, text_speaks);

  const std::vector<PictureMatch> ranked = rank(map, candidates, topic, observer);
  const bool named = ranked.front().named;
  if (attached.empty() || named) {
    const bool mostly_text = 2 * tokens_of(map, candidates) < tokens_of(map, map.documents);
    if (!named && (text_speaks || mostly_text)) return {};
    const bool has_text = candidates.size() < map.documents.size();
    return choice_of({settle(map, candidates, ranked, topic, observer)}, text_speaks || (!named && has_text));
  }
  std::vector<Extent> pictures;
  for (const PictureMatch& match : ranked) {
    pictures.push_back(candidates[match.index]);
    if (!fit(map, pictures)) break;
  }
  pictures.pop_back();
  std::ranges::sort(pictures, {}, &Extent::begin);
  observer.warn(fmt::format(
      "Only {} of the {} images of a question fit in the model's view. With fewer tiles each, more do.",
      pictures.size(), candidates.size()));
  return choice_of(std::move(pictures), text_speaks);
}

}  // namespace longreach
