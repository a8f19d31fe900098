#include "engine/retrieval/image_retriever.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/executor/engine_impl.h"
#include "engine/prompt/prompt.h"
#include "engine/prompt/words.h"

namespace longreach {
namespace {

// The part of each vote that goes to no picture, so that a piece which none makes likely decides nothing.
constexpr float kBackground = 1e-2F;
// A model is surer than it is right, so probabilities count by this power.
constexpr float kTempering = 0.7F;
constexpr float kLeastNamed = 0.05F;

// Each costs a reading of its picture.
constexpr std::size_t kMostRivals = 4;
constexpr float kRivalShare = 0.5F;  // Of the best one's votes.
constexpr float kVoteWorth = 4;      // Against the logarithm of a likelihood.

// Of several pictures that are reread together.
std::int64_t allowance(std::int64_t trained_length) {
  return std::min<std::int64_t>(trained_length / 2, 8 << 10);
}

std::int64_t tokens_of(const PromptMap& map, std::span<const Extent> documents) {
  constexpr std::int64_t kHeadingTokens = 16;
  std::int64_t tokens = 0;
  for (const Extent& document : documents)
    tokens += map.token_at(document.end) - map.token_at(document.begin) + kHeadingTokens;
  return tokens;
}

}  // namespace

std::vector<Extent> pictures_of(const PromptMap& prompt) {
  std::vector<Extent> pictures;
  std::ranges::copy_if(prompt.documents, std::back_inserter(pictures),
                       [&](const Extent& document) { return is_picture(document.of(prompt.text)); });
  return pictures;
}

std::vector<PictureMatch> match_pictures(std::span<const ImageTerms* const> described,
                                         const models::Tokenizer& tokenizer, std::string_view question) {
  std::set<std::uint32_t> pieces;
  std::set<std::uint32_t> whole_words;
  for (const Word& word : content_words(question)) {
    whole_words.insert(ImageTerms::piece_of(word.text));
    for (const models::Token token : tokenizer.encode(" " + std::string(word.text)))
      pieces.insert(ImageTerms::piece_of(tokenizer.bytes(token)));
  }
  std::vector<PictureMatch> matches(described.size());
  for (std::size_t index = matches.size(); PictureMatch & match : matches) {
    match.index = --index;
    match.named = std::ranges::any_of(
        whole_words, [&](std::uint32_t word) { return described[index]->probability(word) >= kLeastNamed; });
  }
  for (const std::uint32_t piece : pieces) {
    const auto claim = [&](const PictureMatch& match) {
      return std::pow(described[match.index]->probability(piece), kTempering);
    };
    float total = std::pow(kBackground, kTempering);
    for (const PictureMatch& match : matches) total += claim(match);
    for (PictureMatch& match : matches) match.votes += claim(match) / total;
  }
  std::ranges::stable_sort(matches, std::greater(), &PictureMatch::votes);
  return matches;
}

std::int64_t picture_scratch_tokens(const models::DecoderConfig& config, const ImageLoad& images) {
  if (images.tokens == 0) return 0;
  return std::max(images.most_tokens + ImageTerms::kScratchTokens,
                  std::min(images.tokens, allowance(config.trained_length)));
}

ImageRetriever::ImageRetriever(Engine& engine, ImageIndex& index, const PromptMap& map, const Query& query)
    : engine_(engine),
      index_(index),
      map_(map),
      query_(query),
      candidates_(query.attached.empty() ? pictures_of(map) : query.attached) {}

std::int64_t ImageRetriever::trained_length() const {
  return std::min(engine_.impl().model.config.trained_length, engine_.impl().plan.settings.trained_length);
}

SharedPicture ImageRetriever::picture_at(const Extent& extent) const {
  return engine_.impl().model.images.holding(find_placeholders(extent.of(map_.text)).front().first_row);
}

bool ImageRetriever::fit(std::span<const Extent> pictures) const {
  return pictures.size() == 1 ||
         (!pictures.empty() && tokens_of(map_, pictures) <= allowance(trained_length()));
}

bool ImageRetriever::describe(const Observer& observer) {
  const bool looked = describer_.has_value();
  if (looked && describer_->done()) {
    index_.add(describer_->picture(), describer_->terms());
    describer_.reset();
  }
  while (!describer_ && described_.size() < candidates_.size()) {
    const SharedPicture picture = picture_at(candidates_[described_.size()]);
    if (const ImageTerms* terms = index_.find(picture)) {
      described_.push_back(terms);
    } else {
      describer_.emplace(engine_, picture);
    }
  }
  if (looked || describer_)
    observer.progress({Stage::kLook, {}, std::ssize(described_), std::ssize(candidates_)});
  if (describer_) describer_->read({.warn = observer.warn, .note = observer.note});
  return !describer_;
}

std::optional<Extent> ImageRetriever::break_tie(std::span<const PictureMatch> ranked,
                                                const Observer& observer) {
  const auto close = [&](const PictureMatch& match) {
    return match.votes > kRivalShare * ranked.front().votes;
  };
  const std::size_t rivals = std::min<std::size_t>(std::ranges::count_if(ranked, close), kMostRivals);
  if (rivals < 2) return candidates_[ranked.front().index];
  Observer quiet = observer;
  quiet.progress = [&](const Progress& step) { observer.progress({Stage::kAnswer, {}, step.done, 0}); };
  const PictureMatch& rival = ranked[rival_scores_.size()];
  rival_scores_.push_back(
      kVoteWorth * rival.votes +
      likelihood_of_question(engine_, *picture_at(candidates_[rival.index]), query_.topic.words, quiet));
  if (rival_scores_.size() < rivals) return std::nullopt;
  return candidates_[ranked[std::ranges::max_element(rival_scores_) - rival_scores_.begin()].index];
}

void ImageRetriever::advance(bool text_speaks, const Observer& observer) {
  const bool all_fit = fit(query_.attached);
  if (!all_fit && !describe(observer)) return;
  const auto choose = [&](std::vector<Extent> pictures, bool with_text) {
    // A quarter is left for the turns, the question and the answer.
    const std::int64_t room = std::max<std::int64_t>(trained_length() / 4 * 3 - tokens_of(map_, pictures), 1);
    choice_ = {std::move(pictures), with_text ? room : 0};
  };
  if (all_fit) return choose(candidates_, text_speaks);

  const std::vector<PictureMatch> ranked =
      match_pictures(described_, engine_.impl().model.tokenizer, query_.topic.words);
  const bool named = ranked.front().named;
  if (query_.attached.empty() || named) {
    const bool mostly_text = 2 * tokens_of(map_, candidates_) < tokens_of(map_, map_.documents);
    if (!named && (text_speaks || mostly_text)) return choose({}, false);
    const bool has_text = candidates_.size() < map_.documents.size();
    if (const auto best = break_tie(ranked, observer)) choose({*best}, text_speaks || (!named && has_text));
    return;
  }
  std::vector<Extent> pictures;
  for (const PictureMatch& match : ranked) {
    pictures.push_back(candidates_[match.index]);
    if (!fit(pictures)) break;
  }
  pictures.pop_back();
  std::ranges::sort(pictures, {}, &Extent::begin);
  observer.warn(fmt::format(
      "Only {} of the {} images of a question fit in the model's view. With fewer tiles each, more do.",
      pictures.size(), candidates_.size()));
  choose(std::move(pictures), text_speaks);
}

}  // namespace longreach
