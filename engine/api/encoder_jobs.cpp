#include "engine/api/encoder_jobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/executor/engine_impl.h"

namespace longreach {
namespace {

constexpr std::size_t kMostTexts = 2048;  // As in OpenAI's API.
// An encoder takes as long for these as a small decoder for a page.
constexpr std::int64_t kEncoderStepTokens = 4096;
constexpr std::int64_t kUsualTokenBytes = 4;
// A text with more for each token of a window is halved without being tokenized.
constexpr std::int64_t kMostTokenBytes = 32;

std::int64_t as_decoder_tokens(std::int64_t tokens) {
  return kernels::ceil_div(tokens * kTokensPerPage, kEncoderStepTokens);
}

models::TextEncoder& encoder_of(Engine& engine, bool reranks) {
  const auto& encoder = reranks ? engine.impl().reranker : engine.impl().embedder;
  if (encoder) return *encoder;
  throw std::invalid_argument(
      fmt::format("This server has no {0}. Start it with --{0} NAME.", reranks ? "reranker" : "embedder"));
}

// At a sentence if one starts near the middle, and else at a character.
std::size_t middle_of(std::string_view text) {
  const std::int64_t half = std::ssize(text) / 2;
  const std::int64_t sentence = widen_to_sentences(text, {half, half + 1}).begin;
  return sentence > half / 2 ? sentence : widen_to_characters(text, {half, half + 1}).begin;
}

}  // namespace

PoolingJob::PoolingJob(Engine& engine, const std::optional<std::string>& query,
                       std::span<const std::string> texts, bool truncate)
    : encoder_(encoder_of(engine, query.has_value())), texts_(texts.size()), reranks_(query.has_value()) {
  if (texts.size() > kMostTexts)
    throw std::invalid_argument(fmt::format("A request may have {} texts. Send them in parts.", kMostTexts));
  const Encoders& encoders = *engine.impl().encoders;
  const models::TextModel& model = query ? *encoders.reranker : *encoders.embedder;
  std::string_view asked = query ? *query : std::string_view();
  if (truncate)
    asked = asked.substr(
        0,
        widen_to_characters(asked, {0, std::min(std::ssize(asked), kMostTokenBytes * model.length())}).end);
  if (!truncate && (std::ssize(asked) > kMostTokenBytes * model.length() ||
                    std::ssize(model.plain(asked).tokens) > model.length() / 2)) {
    throw ContextTooLong(
        fmt::format("A query may have {} of the reranker's tokens. Shorten it.", model.length() / 2));
  }
  for (std::size_t owner = 0; owner < texts.size(); ++owner) {
    for (std::vector<std::string_view> left{texts[owner]}; !left.empty();) {
      const std::string_view text = left.back();
      left.pop_back();
      const std::size_t middle = truncate || text.empty() ? 0 : middle_of(text);
      models::EncoderInput window{.cut = true};
      if (middle == 0 || std::ssize(text) <= kMostTokenBytes * model.length())
        window = query ? model.pair(asked, text) : model.plain(text);
      if (window.cut && middle > 0) {
        left.insert(left.end(), {text.substr(middle), text.substr(0, middle)});
        continue;
      }
      tokens_ += std::ssize(window.tokens);
      windows_.push_back(std::move(window));
      owners_.push_back(owner);
    }
  }
}

std::int64_t PoolingJob::backlog() const { return as_decoder_tokens(tokens_ - encoded_tokens_); }

void PoolingJob::step() {
  std::size_t end = encoded_;
  std::int64_t tokens = 0;
  while (end < windows_.size() && tokens < kEncoderStepTokens) tokens += std::ssize(windows_[end++].tokens);
  if (end == encoded_) return;
  const std::vector<float> values = encoder_.encode(std::span(windows_).subspan(encoded_, end - encoded_));
  const std::size_t size = values.size() / (end - encoded_);
  pooled_.resize(texts_, std::vector<float>(size));
  for (auto value = values.begin(); encoded_ < end; ++encoded_) {
    const auto weight = static_cast<float>(windows_[encoded_].tokens.size());
    for (float& pooled : pooled_[owners_[encoded_]])
      pooled =
          reranks_ ? std::max(pooled, static_cast<float>(sigmoid(*value++))) : pooled + weight * *value++;
  }
  encoded_tokens_ += tokens;
}

Embeddings PoolingJob::embeddings() const {
  Embeddings result{pooled_, tokens_};
  for (std::vector<float>& vector : result.vectors) {
    const double length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
    for (float& value : vector) value = static_cast<float>(value / length);
  }
  return result;
}

Relevance PoolingJob::relevance() const {
  Relevance result{.tokens = tokens_};
  for (const std::vector<float>& score : pooled_) result.scores.push_back(score.front());
  return result;
}

IndexJob::IndexJob(std::shared_ptr<Index> index)
    : index_(std::move(index)), bytes_(index_->unembedded_bytes()), left_(bytes_) {}

std::int64_t IndexJob::backlog() const {
  return as_decoder_tokens(kernels::ceil_div(left_.load(), kUsualTokenBytes));
}

void IndexJob::step() {
  if (left_ > 0) index_->embed_some();
  left_ = index_->unembedded_bytes();
}

}  // namespace longreach
