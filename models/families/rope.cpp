#include <fmt/core.h>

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

// Phi's. Transformers changes to the long factors, for all tokens, once a text is past the original length. A
// page must not depend on what follows it, so they serve from the start, as in vLLM.
void scale_as_longrope(const ConfigKeys& rope, double factor, double original_length, RopeConfig& config) {
  const char* key = factor > 1 ? "long_factor" : "short_factor";
  const std::vector<double> factors = rope.numbers(key);
  if (factors.size() != config.frequencies.size() || std::ranges::min(factors) <= 0)
    rope.refuse(key, fmt::format("expected {} positive numbers", config.frequencies.size()));
  std::ranges::transform(config.frequencies, factors, config.frequencies.begin(), std::divides());
  config.scale = rope.positive(
      "attention_factor",
      std::sqrt(1 + std::log(std::max(factor, 1.0)) / std::log(std::max(original_length, 2.0))));
}

// Of a head.
std::int64_t read_rotated_channels(const ConfigKeys& keys, const std::optional<ConfigKeys>& rope,
                                   std::optional<double> usual_share, std::int64_t head_dim) {
  constexpr std::string_view kShare = "partial_rotary_factor";
  const ConfigKeys& source = rope && rope->has(kShare) ? *rope : keys;
  const double share = source.positive(kShare, usual_share.value_or(1));
  if (share != 1 && !usual_share) source.refuse(kShare, "this architecture rotates whole heads");
  const auto channels = static_cast<std::int64_t>(std::min(share, 2.0) * static_cast<double>(head_dim));
  if (channels < 2 || channels > head_dim || channels % 2 != 0)
    source.refuse(kShare, "expected a share of whole pairs of channels");
  for (const ConfigKeys* section : {&keys, rope ? &*rope : &keys}) {
    if (section->flag("rope_interleaved", false))
      section->refuse("rope_interleaved", "only false is supported");
  }
  return channels;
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
std::optional<ConfigKeys> rope_section(const ConfigKeys& keys) {
  std::optional<ConfigKeys> rope = keys.section("rope_scaling");
  if (!rope) rope = keys.section("rope_parameters");
  for (const char* layers : {"full_attention", "sliding_attention"}) {
    if (rope && rope->has(layers)) rope->refuse(layers, "this architecture has one rope for all layers");
  }
  return rope;
}

std::int64_t read_rope(const ConfigKeys& keys, const std::optional<ConfigKeys>& rope,
                       const Fallbacks& fallbacks, AttentionConfig& attention) {
  const std::int64_t positions =
      keys.size("max_position_embeddings", fallbacks.trained_length, kMaxTrainedLength);
  std::int64_t trained_length = trained_positions(keys, positions);
  const std::string_view type_key = rope && rope->has("rope_type") ? "rope_type" : "type";
  const std::string type = rope ? rope->text(type_key, "default") : "default";
  const double theta = rope ? rope->positive("rope_theta", fallbacks.rope_theta) : fallbacks.rope_theta;
  const std::int64_t dim = attention.heads.dim;
  const bool proportional = type == "proportional";
  const std::int64_t channels =
      read_rotated_channels(keys, rope, proportional ? 1 : fallbacks.rotated_share, dim);
  // A proportional rope is a whole one whose slowest pairs stand still.
  RopeConfig& config = attention.rope = RopeConfig::of_base(theta, proportional ? dim : channels);
  config.frequencies.resize(channels / 2);

  const auto original_length = [&] {
    constexpr std::string_view kOriginal = "original_max_position_embeddings";
    return keys.positive(kOriginal, rope->positive(kOriginal, positions));
  };
  const auto implied_factor = [&] { return static_cast<double>(positions) / original_length(); };
  if (type == "linear" || proportional) {
    const double factor = rope->positive("factor", proportional ? std::optional(1.0) : std::nullopt);
    for (double& frequency : config.frequencies) frequency /= factor;
  } else if (type == "llama3") {
    scale_as_llama3(*rope, original_length(), config.frequencies);
  } else if (type == "longrope" || type == "su") {
    scale_as_longrope(*rope, rope->positive("factor", implied_factor()), original_length(), config);
  } else if (type == "yarn") {
    if (theta <= 1) (rope->has("rope_theta") ? *rope : keys).refuse("rope_theta", "yarn needs more than 1");
    const double factor = rope->is_null("factor") ? implied_factor() : rope->positive("factor");
    scale_as_yarn(*rope, theta, factor, original_length(), config.frequencies);
    config.scale = yarn_attention_factor(*rope, factor);
    // Qwen's users add YaRN to a config and leave max_position_embeddings as it was.
    trained_length = std::max<std::int64_t>(
        trained_length, std::llround(std::min<double>(factor * original_length(), kMaxTrainedLength)));
  } else if (type == "dynamic") {
    // It scales nothing up to max_position_embeddings. Beyond, folding takes its place.
    std::ignore = rope->positive("factor");
  } else if (type != "default") {
    rope->refuse(
        type_key,
        "the supported rope types are default, linear, dynamic, yarn, llama3, longrope and proportional");
  }

  config.frequencies.resize(dim / 2);
  if (channels < dim && !proportional) {
    attention.rotated_channels = channels;
    std::swap(config.scale, config.rotated_scale);
  }
  return trained_length;
}

}  // namespace longreach::models
