#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "models/families/text_model.h"

namespace longreach {

// What a user's sentence is for.
enum class Intent : std::uint8_t {
  kLookup,    // A few passages answer it.
  kFollowUp,  // The same, but it leans on the turn before it, as "and when was that?" does.
  kLatest,    // The same, but of all that fit it wants the last in the text.
  kEarliest,
  kHowMany,  // A lookup of a number of things or times, unless the text is a log, in which they are counted.
  kSummary,  // These five need all of the text.
  kCompare,
  kList,
  kCount,
  kRewrite,  // Such as a translation.
  kChat,     // It needs no text: thanks, or a wish about the form of an answer.
  kText,     // It asks nothing.
};

inline constexpr std::size_t kIntents = static_cast<std::size_t>(Intent::kText) + 1;

inline bool needs_whole_text(Intent intent) {
  return Intent::kSummary <= intent && intent <= Intent::kRewrite;
}

struct IntentExample {
  Intent intent;
  std::string_view text;
};

std::vector<IntentExample> intent_examples();

// Each is near 1 for a clear case of its intent, and near 0 for any other.
struct IntentScores {
  float of(Intent intent) const { return all[static_cast<std::size_t>(intent)]; }
  Intent best() const;
  // How much it reads like something to answer.
  float request() const;

  std::array<float, kIntents> all{};
};

// Kernel ridge regression from a sentence's embedding to its intent, fitted to the examples when an embedder
// is first used. So it works with any embedder, in all of that one's languages. It runs on the CPU, apart
// from any engine, since what it finds decides the plan. Any thread may use it, and the model must outlive
// it.
class IntentClassifier {
 public:
  // Only the fit takes more than one thread.
  IntentClassifier(const models::TextModel& embedder, int threads);

  std::vector<IntentScores> score(std::span<const std::string_view> texts) const;
  // The cosine of each with the request, by the same embedder.
  std::vector<float> nearness(std::string_view request, std::span<const std::string_view> texts) const;

 private:
  void fit(std::span<const IntentExample> examples, int threads);
  // Of the members that fit() sets.
  std::array<std::span<std::byte>, 3> fitted_bytes();
  std::vector<float> embed(models::TextEncoder& encoder, std::span<const std::string_view> texts) const;
  // The squared distance of two unit vectors, halved.
  float distance(std::size_t example, const float* vector) const;

  const models::TextModel& model_;
  const std::unique_ptr<kernels::Device> device_;
  const std::unique_ptr<models::TextEncoder> encoder_;
  mutable std::mutex mutex_;  // For the encoder.
  std::vector<float> examples_;
  float sharpness_ = 0;
  std::vector<std::array<double, kIntents>> weights_;  // For each example.
};

}  // namespace longreach
