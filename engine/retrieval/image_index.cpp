#include "engine/retrieval/image_index.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <unordered_map>

#include "engine/context.h"
#include "engine/executor/engine_impl.h"
#include "engine/log_softmax.h"
#include "engine/prompt/chat_format.h"
#include "engine/prompt/prompt.h"
#include "engine/prompt/words.h"

namespace longreach {
namespace {

struct Probe {
  std::string_view question;
  std::int64_t tokens;       // Of the answer, that are always decoded.
  std::int64_t most_tokens;  // If the model stays sure of itself, as it does while it reads a page out.
};

// Each finds pictures that the others miss.
constexpr Probe kProbes[] = {{"What is this?", 8, 8},
                             {"Describe this image briefly.", 32, 32},
                             {"Transcribe all the text in the image.", 24, 768}};
constexpr float kSure = 0.75F;
// An answer with no new token for so long is caught in a loop.
constexpr std::int64_t kStaleTokens = 24;
constexpr float kLeastProbability = 1e-6F;

std::vector<Token> opening_with(const Model::Impl& model, const Picture& picture) {
  Segments opening = frame_of(model.chat, std::nullopt, kFixedDate).opening;
  opening.push_back({placeholder_of(picture)});
  return encode_prompt(model, opening).tokens;
}

std::vector<Token> closing_with(const Model::Impl& model, std::string_view question) {
  return frame_question(
             model,
             {{{model.config.vision->markup.after}}, frame_of(model.chat, std::nullopt, kFixedDate).closing},
             question)
      .tokens;
}

static_assert(sizeof(ImageTerms::Entries) == kImageTermsBytes);

}  // namespace

std::uint32_t ImageTerms::piece_of(std::string_view token_bytes) {
  const std::string_view bare = trimmed(token_bytes);
  return static_cast<std::uint32_t>(storage::Hasher().add(lower_case(bare)).digest().low);
}

float ImageTerms::probability(std::uint32_t piece) const {
  const auto found = std::ranges::lower_bound(entries, piece, {}, &Entry::piece);
  return found != entries.end() && found->piece == piece ? found->probability : 0;
}

ImageDescriber::ImageDescriber(Engine& engine, SharedPicture picture)
    : model_(engine.impl().model),
      picture_(std::move(picture)),
      opening_(opening_with(model_, *picture_)),
      context_(engine, AttentionMode::kDense),
      peaks_(model_.config.vocabulary) {}

bool ImageDescriber::done() const { return question_ == std::size(kProbes); }

// What is computed for one question serves the next, but for the last part of a page.
void ImageDescriber::read(const Observer& observer) {
  if (!reply_) {
    context_.revise(opening_, std::nullopt, std::nullopt);
    reply_ = Reply();
  }
  context_.read_page(opening_, observer);
  if (context_.size() == std::ssize(opening_)) pending_ = closing_with(model_, kProbes[question_].question);
}

Context::Chunk ImageDescriber::chunk() {
  const std::int64_t count = std::min(std::ssize(pending_), context_.chunk_limit());
  return {&context_, std::span(pending_).first(count), 1, [this, count](std::span<const float> logits) {
            context_.commit(count);
            pending_.erase(pending_.begin(), pending_.begin() + count);
            if (pending_.empty()) take_logits(logits);
          }};
}

void ImageDescriber::take_logits(std::span<const float> logits) {
  const auto token = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  std::vector<float> weights(logits.size());
  float total = 0;
  for (std::size_t i = 0; i < logits.size(); ++i) total += weights[i] = std::exp(logits[i] - logits[token]);
  for (std::size_t i = 0; i < logits.size(); ++i) peaks_[i] = std::max(peaks_[i], weights[i] / total);

  const Probe& probe = kProbes[question_];
  auto& [said, sureness, tokens, stale_tokens] = *reply_;
  sureness = std::lerp(sureness, 1 / total, 1 / static_cast<float>(probe.tokens) * 2);
  stale_tokens = said.insert(token).second ? 0 : stale_tokens + 1;
  ++tokens;
  if (std::ranges::count(model_.stop_tokens, token) == 0 && tokens < probe.most_tokens &&
      stale_tokens < kStaleTokens && (tokens < probe.tokens || sureness >= kSure))
    return pending_.push_back(token);
  reply_.reset();
  ++question_;
}

ImageTerms ImageDescriber::terms() const {
  std::unordered_map<std::uint32_t, float> pieces;
  for (Token token = 0; token < std::ssize(peaks_); ++token) {
    if (peaks_[token] < kLeastProbability) continue;
    float& best = pieces[ImageTerms::piece_of(model_.tokenizer.bytes(token))];
    best = std::max(best, peaks_[token]);
  }
  std::vector<std::pair<float, std::uint32_t>> ranked;
  ranked.reserve(pieces.size());
  for (const auto& [piece, probability] : pieces) ranked.emplace_back(probability, piece);
  std::ranges::sort(ranked, std::greater());
  ranked.resize(ImageTerms::kPieces);
  ImageTerms result;
  std::ranges::transform(ranked, result.entries.begin(), [](const auto& pair) {
    return ImageTerms::Entry{pair.second, pair.first};
  });
  std::ranges::stable_sort(result.entries, {}, &ImageTerms::Entry::piece);
  return result;
}

float likelihood_of_question(Engine& engine, const Picture& picture, std::string_view question,
                             const Observer& observer) {
  const Model::Impl& model = engine.impl().model;
  constexpr std::size_t kMostTokens = 64;
  std::vector<Token> said = model.tokenizer.encode(" " + std::string(question));
  said.resize(std::min(said.size(), kMostTokens));
  Context context(engine, AttentionMode::kDense);
  context.ingest(opening_with(model, picture), observer);
  float sum = 0;
  std::size_t next = 0;
  const auto score = [&](std::span<const float> logits) {
    if (next < said.size()) sum += static_cast<float>(LogSoftmax(logits)[said[next++]]);
  };
  score(context.extend(closing_with(model, "Ask a question about this image."), observer));
  context.predict(said, score);
  return sum;
}

const ImageTerms* ImageIndex::find(const SharedPicture& picture) {
  if (const auto entry = entries_.find(picture->digest); entry != entries_.end()) {
    entry->second.picture = picture;
    return &entry->second.terms;
  }
  ImageTerms stored;
  const bool found = engine_.plan.keeps &&
                     read_tile(engine_.executor.workers().folder(), image_terms_shape(engine_, *picture), 0,
                               std::as_writable_bytes(std::span(stored.entries)));
  return found ? &remember(picture, stored) : nullptr;
}

void ImageIndex::add(const SharedPicture& picture, const ImageTerms& terms) {
  remember(picture, terms);
  if (!engine_.plan.keeps) return;
  write_tile(engine_.executor.workers().folder(), image_terms_shape(engine_, *picture), 0,
             std::as_bytes(std::span(terms.entries)));
}

const ImageTerms& ImageIndex::remember(const SharedPicture& picture, const ImageTerms& terms) {
  // At every power of two, so that it costs little for each.
  if (std::has_single_bit(entries_.size()))
    std::erase_if(entries_, [](const auto& entry) { return entry.second.picture.expired(); });
  return (entries_[picture->digest] = {picture, terms}).terms;
}

}  // namespace longreach
