#include "engine/vision/impression.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "engine/answer/log_softmax.h"
#include "engine/context.h"
#include "engine/prompt/encode.h"
#include "engine/prompt/frame.h"
#include "engine/search/words.h"

namespace longreach {
namespace {

struct Probe {
  std::string_view question;
  std::int64_t tokens;       // Of the answer, that are always heard.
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

// Hears what the model says, and what it nearly says.
class Listener {
 public:
  explicit Listener(const Model::Parts& model) : model_(model), peaks_(model.config.vocabulary) {}

  void listen(Context& context, std::span<const Token> question, const Probe& probe,
              const Observer& observer) {
    std::set<Token> said;
    float sureness = 1;
    Token token = 0;
    for (std::int64_t count = 1, stale = 0;; ++count) {
      const std::span<const float> logits =
          context.extend(count == 1 ? question : std::span(&token, 1), observer);
      token = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
      sureness = std::lerp(sureness, note(logits, logits[token]), 1 / static_cast<float>(probe.tokens) * 2);
      stale = said.insert(token).second ? 0 : stale + 1;
      if (std::ranges::count(model_.stop_tokens, token) > 0 || count == probe.most_tokens ||
          stale == kStaleTokens || (count >= probe.tokens && sureness < kSure))
        return;
    }
  }

  Impression impression() const {
    std::unordered_map<std::uint32_t, float> pieces;
    for (Token token = 0; token < std::ssize(peaks_); ++token) {
      if (peaks_[token] < kLeastProbability) continue;
      float& best = pieces[Impression::piece_of(model_.tokenizer.bytes(token))];
      best = std::max(best, peaks_[token]);
    }
    std::vector<std::pair<float, std::uint32_t>> ranked;
    ranked.reserve(pieces.size());
    for (const auto& [piece, probability] : pieces) ranked.emplace_back(probability, piece);
    std::ranges::sort(ranked, std::greater());
    ranked.resize(Impression::kPieces);
    Impression result;
    std::ranges::transform(ranked, result.entries.begin(), [](const auto& pair) {
      return Impression::Entry{pair.second, pair.first};
    });
    std::ranges::stable_sort(result.entries, {}, &Impression::Entry::piece);
    return result;
  }

 private:
  // Returns the probability of the likeliest token, whose logit is `peak`.
  float note(std::span<const float> logits, float peak) {
    weights_.resize(logits.size());
    float total = 0;
    for (std::size_t i = 0; i < logits.size(); ++i) total += weights_[i] = std::exp(logits[i] - peak);
    for (std::size_t i = 0; i < logits.size(); ++i) peaks_[i] = std::max(peaks_[i], weights_[i] / total);
    return 1 / total;
  }

  const Model::Parts& model_;
  std::vector<float> peaks_;  // Each token's highest probability.
  std::vector<float> weights_;
};

std::vector<Token> opening_with(const Model::Parts& model, const Picture& picture) {
  Segments opening = frame_of(model.chat, std::nullopt, kFixedDate).opening;
  opening.push_back({picture.mark()});
  return encode_prompt(model, opening).tokens;
}

std::vector<Token> closing_with(const Model::Parts& model, std::string_view question) {
  return frame_question(
             model,
             {{{model.config.vision->markup.after}}, frame_of(model.chat, std::nullopt, kFixedDate).closing},
             question)
      .tokens;
}

}  // namespace

std::uint32_t Impression::piece_of(std::string_view token_bytes) {
  const std::string_view bare = trimmed(token_bytes);
  return static_cast<std::uint32_t>(storage::Hasher().add(lower_case(bare)).digest().low);
}

Impression Impression::form(Engine& engine, const Model::Parts& model, const Picture& picture,
                            const Observer& observer) {
  const std::vector<Token> shown = opening_with(model, picture);
  // What is computed for one question serves the next, but for the last part of a page.
  Context context(engine, AttentionMode::kDense);
  Listener listener(model);
  for (const Probe& probe : kProbes) {
    context.revise(shown, std::nullopt, std::nullopt);
    context.catch_up(shown, observer);
    listener.listen(context, closing_with(model, probe.question), probe, observer);
  }
  return listener.impression();
}

float Impression::probability(std::uint32_t piece) const {
  const auto found = std::ranges::lower_bound(entries, piece, {}, &Entry::piece);
  return found != entries.end() && found->piece == piece ? found->probability : 0;
}

float likelihood_of_question(Engine& engine, const Model::Parts& model, const Picture& picture,
                             std::string_view question, const Observer& observer) {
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

}  // namespace longreach
