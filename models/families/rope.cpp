#include <algorithm>
#include <cmath>
#include <numbers>
#include <tuple>

#include "models/families/family.h"

namespace longreach::models {
namespace {

// Channels that rotate often within the original length keep their speed, those that rotate seldom are slowed
// by the whole factor, and those between are blended.
void scale_as_llama3(const ConfigKeys& rope, double original_length, std::vector<double>& frequencies) {
  const double factor = rope.positive("factor");
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  if (high <= low) rope.refuse("high_freq_factor", "expected more than low_freq_factor");
  for (double& frequency : frequencies) {
    const double rotations = original_length * frequency / (2 * std::numbers::pi);
    frequency =
        std::lerp(frequency / factor, frequency, std::clamp((rotations - low) / (high - low), 0.0, 1.0));
  }
}

// As for Llama 3, but the blend is linear in the index of the pair, and not in its rotations.
void scale_as_yarn(const ConfigKeys& rope, double theta, double factor, double original_length,
                   std::vector<double>& frequencies) {
  const auto pairs = static_cast<double>(frequencies.size());
  const auto pair_with = [&](double rotations) {
    return pairs * std::log(original_length / (2 * std::numbers::pi * rotations)) / std::log(theta);
  };
  double last_kept = pair_with(rope.positive("beta_fast", 32));
  double first_slowed = pair_with(rope.positive("beta_slow", 1));
  if (rope.flag("truncate", !rope.is_null("truncate"))) {
    last_kept = std::floor(last_kept);
    first_slowed = std::ceil(first_slowed);
  }
  last_kept = std::max(last_kept, 0.0);
  first_slowed = std::min(first_slowed, 2 * pairs - 1);  // transformers bounds it by the channels.
  const double blended = first_slowed == last_kept ? 0.001 : first_slowed - last_kept;
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    const double slowed = std::clamp((static_cast<double>(i) - last_kept) / blended, 0.0, 1.0);
    frequencies[i] = std::lerp(frequencies[i], frequencies[i] / factor, slowed);
  }
}

// YaRN sharpens the softmax, which a longer context would flatten.
double yarn_attention_factor(const ConfigKeys& rope, double factor) {
  const auto growth = [&](double rate) { return 1 + 0.1 * rate * std::log(std::max(factor, 1.0)); };
  const bool as_ratio = rope.number("mscale", 0) != 0 && rope.number("mscale_all_dim", 0) != 0;
  return rope.positive(
      "attention_factor",
      as_ratio ? growth(rope.positive("mscale")) / growth(rope.positive("mscale_all_dim")) : growth(1));
}

void refuse_other_rotations(const ConfigKeys& keys) {
  if (keys.positive("partial_rotary_factor", 1) != 1) {
    keys.refuse("partial_rotary_factor", "only rope over whole heads is supported");
  }
  if (keys.flag("rope_interleaved", false)) keys.refuse("rope_interleaved", "only false is supported");
}

// A config for dual chunk attention gives the length that this reaches by reusing positions. The model was
// trained on fewer, and beyond those folding does the same job.
std::int64_t trained_positions(const ConfigKeys& keys, std::int64_t positions) {
  const std::optional<ConfigKeys> chunks = keys.section("dual_chunk_attention_config");
  if (!chunks) return positions;
  const std::int64_t chunk = chunks->size("chunk_size", positions, kMaxTrainedLength);
  return std::min(positions, chunks->size("original_max_position_embeddings", chunk, kMaxTrainedLength));
}

}  // namespace

// transformers 4 writes rope_theta and rope_scaling, and transformers 5 writes rope_parameters. Where a file
// has both, the order of precedence here is that of transformers 5.
TrainedRope read_rope(const ConfigKeys& keys, std::int64_t head_dim, const Fallbacks& fallbacks) {
  const std::int64_t positions =
      keys.size("max_position_embeddings", fallbacks.trained_length, kMaxTrainedLength);
  std::optional<ConfigKeys> rope = keys.section("rope_scaling");
  if (!rope) rope = keys.section("rope_parameters");

  double theta = keys.positive("rope_theta", fallbacks.rope_theta);
  if (rope) theta = rope->positive("rope_theta", theta);
  TrainedRope config{RopeConfig::of_base(theta, head_dim), trained_positions(keys, positions)};

  refuse_other_rotations(keys);
  if (!rope) return config;
  refuse_other_rotations(*rope);
  for (const char* layers : {"full_attention", "sliding_attention"}) {
    if (rope->has(layers)) rope->refuse(layers, "rope by type of layer is not supported");
  }

  const auto original_length = [&] {
    constexpr std::string_view kOriginal = "original_max_position_embeddings";
    return keys.positive(kOriginal, rope->positive(kOriginal, positions));
  };
  const std::string_view type_key = rope->has("rope_type") ? "rope_type" : "type";
  const std::string type = rope->text(type_key, "default");
  if (type == "linear") {
    const double factor = rope->positive("factor");
    for (double& frequency : config.rope.frequencies) frequency /= factor;
  } else if (type == "llama3") {
    scale_as_llama3(*rope, original_length(), config.rope.frequencies);
  } else if (type == "yarn") {
    if (theta <= 1) (rope->has("rope_theta") ? *rope : keys).refuse("rope_theta", "yarn needs more than 1");
    const double original = original_length();
    const double factor =
        rope->is_null("factor") ? static_cast<double>(positions) / original : rope->positive("factor");
    scale_as_yarn(*rope, theta, factor, original, config.rope.frequencies);
    config.rope.scale = yarn_attention_factor(*rope, factor);
    // Qwen's users add YaRN to a config and leave max_position_embeddings as it was.
    config.trained_length = std::max<std::int64_t>(
        config.trained_length, std::llround(std::min<double>(factor * original, kMaxTrainedLength)));
  } else if (type == "dynamic") {
    // It scales nothing up to max_position_embeddings. Beyond, folding takes its place.
    std::ignore = rope->positive("factor");
  } else if (type != "default") {
    rope->refuse(type_key, "the supported rope types are default, linear, dynamic, yarn and llama3");
  }
  return config;
}

}  // namespace longreach::models
