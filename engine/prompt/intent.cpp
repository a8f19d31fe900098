#include "engine/prompt/intent.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/devices.h"
#include "models/hub/assets.h"
#include "storage/checksum.h"
#include "storage/codec.h"

namespace longreach {
namespace {

// Two examples at the mean distance have a kernel of exp(-kDecay). Both were chosen on held-out requests.
constexpr double kDecay = 1.8;
constexpr double kRidge = 0.1;
// Raise it with any change to the fit, or to its file.
constexpr int kFitVersion = 1;

}  // namespace

Intent IntentScores::best() const { return static_cast<Intent>(std::ranges::max_element(all) - all.begin()); }

float IntentScores::request() const {
  // A statement lies near the questions on its topic, and so counts against it twice.
  return std::reduce(all.begin(), all.end()) - of(Intent::kChat) - 2 * of(Intent::kText);
}

IntentClassifier::IntentClassifier(const models::TextModel& embedder, int threads)
    : model_(embedder), device_(kernels::open_cpu("auto", 1)), encoder_(embedder.load(*device_)) {
  const std::vector<IntentExample> examples = intent_examples();
  storage::Hasher hasher;
  hasher.add(kFitVersion, kDecay, kRidge).add(embedder.identity()).add(device_->arithmetic());
  for (const auto& [intent, text] : examples) hasher.add(intent).add(text);
  const std::uint64_t identity = hasher.digest().low;
  const std::string name = fmt::format("intents/{:016x}.fit", identity);

  examples_.resize(examples.size() * embedder.outputs());
  weights_.resize(examples.size());
  std::size_t size = 0;
  for (const std::span<std::byte> part : fitted_bytes()) size += part.size();
  std::string file = models::read_asset(name);
  if (const std::span<const std::byte> bytes = storage::bytes_of(file);
      file.size() == size + storage::kChecksumBytes &&
      storage::matches_checksum(bytes.first(size), identity, &bytes[size])) {
    for (std::size_t at = 0; const std::span<std::byte> part : fitted_bytes()) {
      std::memcpy(part.data(), &bytes[at], part.size());
      at += part.size();
    }
    return;
  }
  fit(examples, threads);
  file.resize(size + storage::kChecksumBytes);
  std::byte* end = storage::room_of(file).data();
  for (const std::span<std::byte> part : fitted_bytes()) end = std::ranges::copy(part, end).out;
  storage::store_checksum(storage::bytes_of(file).first(size), identity, end);
  models::write_asset(name, file);
}

std::array<std::span<std::byte>, 3> IntentClassifier::fitted_bytes() {
  return {std::as_writable_bytes(std::span(examples_)), std::as_writable_bytes(std::span(weights_)),
          std::as_writable_bytes(std::span(&sharpness_, 1))};
}

void IntentClassifier::fit(std::span<const IntentExample> examples, int threads) {
  std::vector<std::string_view> texts;
  for (const auto& [intent, text] : examples) {
    weights_[texts.size()][static_cast<std::size_t>(intent)] = 1;
    texts.push_back(text);
  }
  examples_ = embed(*model_.load(*kernels::open_cpu("auto", threads)), texts);

  const std::size_t count = texts.size();
  std::vector<std::vector<double>> kernel(count, std::vector<double>(count));
  double sum = 0;
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t j = 0; j < i; ++j)
      sum += 2 * (kernel[i][j] = kernel[j][i] = distance(i, &examples_[j * model_.outputs()]));
  }
  sharpness_ = static_cast<float>(kDecay / std::max(sum / static_cast<double>(count * count), 1e-6));
  for (std::size_t i = 0; i < count; ++i) {
    for (double& entry : kernel[i]) entry = std::exp(-sharpness_ * entry);
    kernel[i][i] += kRidge;
  }

  // Gaussian elimination. The matrix is symmetric and positive definite, so its upper half does, without
  // pivoting.
  for (std::size_t pivot = 0; pivot < count; ++pivot) {
    for (std::size_t row = pivot + 1; row < count; ++row) {
      const double factor = kernel[pivot][row] / kernel[pivot][pivot];
      for (std::size_t k = row; k < count; ++k) kernel[row][k] -= factor * kernel[pivot][k];
      for (std::size_t k = 0; k < kIntents; ++k) weights_[row][k] -= factor * weights_[pivot][k];
    }
  }
  for (std::size_t row = count; row-- > 0;) {
    for (std::size_t k = 0; k < kIntents; ++k) {
      for (std::size_t later = row + 1; later < count; ++later)
        weights_[row][k] -= kernel[row][later] * weights_[later][k];
      weights_[row][k] /= kernel[row][row];
    }
  }
}

std::vector<float> IntentClassifier::embed(models::TextEncoder& encoder,
                                           std::span<const std::string_view> texts) const {
  std::vector<models::EncoderInput> inputs;
  inputs.reserve(texts.size());
  for (const std::string_view text : texts) inputs.push_back(model_.query(text));
  return encoder.encode(inputs);
}

float IntentClassifier::distance(std::size_t example, const float* vector) const {
  return 1 - std::transform_reduce(vector, vector + model_.outputs(), &examples_[example * model_.outputs()],
                                   0.0F);
}

std::vector<float> IntentClassifier::nearness(std::string_view request,
                                              std::span<const std::string_view> texts) const {
  const std::scoped_lock lock(mutex_);
  const std::vector<float> own = embed(*encoder_, {&request, 1});
  const std::vector<float> others = embed(*encoder_, texts);
  std::vector<float> cosines(texts.size());
  for (std::size_t i = 0; i < cosines.size(); ++i)
    cosines[i] = std::transform_reduce(own.begin(), own.end(), &others[i * own.size()], 0.0F);
  return cosines;
}

std::vector<IntentScores> IntentClassifier::score(std::span<const std::string_view> texts) const {
  const std::scoped_lock lock(mutex_);
  const std::vector<float> vectors = embed(*encoder_, texts);
  std::vector<IntentScores> scores(texts.size());
  for (std::size_t i = 0; i < scores.size(); ++i) {
    for (std::size_t example = 0; example < weights_.size(); ++example) {
      const double kernel = std::exp(-sharpness_ * distance(example, &vectors[i * model_.outputs()]));
      for (std::size_t k = 0; k < kIntents; ++k)
        scores[i].all[k] += static_cast<float>(kernel * weights_[example][k]);
    }
  }
  return scores;
}

}  // namespace longreach
