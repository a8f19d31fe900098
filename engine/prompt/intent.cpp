#include "engine/prompt/intent.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/devices.h"

namespace longreach {
namespace {

// Two examples at the mean distance have a kernel of exp(-kDecay). Both were chosen on held-out requests.
constexpr double kDecay = 1.8;
constexpr double kRidge = 0.1;

}  // namespace

Intent IntentScores::best() const { return static_cast<Intent>(std::ranges::max_element(all) - all.begin()); }

float IntentScores::request() const {
  // A statement lies near the questions on its topic, and so counts against it twice.
  return std::reduce(all.begin(), all.end()) - of(Intent::kChat) - 2 * of(Intent::kText);
}

IntentClassifier::IntentClassifier(const models::TextModel& embedder, int threads)
    : model_(embedder), device_(kernels::open_cpu("auto", 1)), encoder_(embedder.load(*device_)) {
  std::vector<std::string_view> texts;
  for (const auto& [intent, text] : intent_examples()) {
    texts.push_back(text);
    weights_.emplace_back()[static_cast<std::size_t>(intent)] = 1;
  }
  examples_ = embed(*embedder.load(*kernels::open_cpu("auto", threads)), texts);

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

  // Gauss-Jordan elimination, which needs no pivoting as the matrix is positive definite.
  for (std::size_t pivot = 0; pivot < count; ++pivot) {
    for (std::size_t row = 0; row < count; ++row) {
      if (row == pivot) continue;
      const double factor = kernel[row][pivot] / kernel[pivot][pivot];
      for (std::size_t k = pivot; k < count; ++k) kernel[row][k] -= factor * kernel[pivot][k];
      for (std::size_t k = 0; k < kIntents; ++k) weights_[row][k] -= factor * weights_[pivot][k];
    }
  }
  for (std::size_t row = 0; row < count; ++row) {
    for (double& weight : weights_[row]) weight /= kernel[row][row];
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
