#include "models/decoder/config.h"

#include <algorithm>
#include <cmath>

namespace longreach::models {
namespace {

// Any others follow those.
std::span<const double> rotating_pairs(const RopeConfig& rope) {
  return {rope.frequencies.begin(), std::ranges::find(rope.frequencies, 0)};
}

}  // namespace

double DecoderConfig::expert_share() const {
  double share = 1;
  for (const LayerConfig& layer : layers) {
    if (layer.moe)
      share =
          std::min(share, static_cast<double>(layer.moe->active) / static_cast<double>(layer.moe->experts));
  }
  return share;
}

bool DecoderConfig::has_state() const {
  return std::ranges::any_of(
      layers, [](const LayerConfig& layer) { return layer.delta_net || layer.attention.rolls; });
}

std::int64_t DecoderConfig::last_storing_layer() const {
  return std::ranges::count(layers, false,
                            [](const LayerConfig& layer) { return layer.attention.kv_source.has_value(); }) -
         1;
}

// The struct is taken apart by a binding, so that a new field stops the build until it is added, or not.
Fingerprint fingerprint_of(const DecoderConfig& config) {
  const auto& [vocabulary, hidden_size, trained_length, norm_epsilon, stored_type, layers, input_scale,
               output_scale, layer_prefix, embedding_tensor, final_norm_tensor, head_tensor, stop_tokens,
               sampling, quantization, vision, other_prefixes, own_head_tensor, norm_offset, logit_cap,
               layer_inputs, unread_towers] = config;
  Fingerprint fingerprint;
  fingerprint.add(vocabulary, hidden_size, norm_epsilon);
  if (input_scale != 1) fingerprint.add("input scale").add(input_scale);
  if (quantization && quantization->fits_int4) fingerprint.add("own codes");
  for (const LayerConfig& layer : layers) layer.add_to(fingerprint);
  return fingerprint;
}

Fingerprint summary_of(const DecoderConfig& config) {
  Fingerprint summary;
  summary.add(config.trained_length, config.norm_epsilon, config.input_scale, config.output_scale,
              config.logit_cap);
  for (const LayerConfig& layer : config.layers) {
    const RopeConfig rope = layer.attention.scaled_rope();
    summary.add(rope.scale, layer.attention.sliding_window.value_or(0), layer.moe ? layer.moe->active : 0);
    if (rope.rotates()) summary.add(static_cast<float>(rotating_pairs(rope).back()));
  }
  return summary;
}

void change_rope(DecoderConfig& config, std::optional<double> base, double scale) {
  for (LayerConfig& layer : config.layers) {
    RopeConfig& rope = layer.attention.rope;
    if (base && rope.rotates() && !layer.attention.rolls) {
      RopeConfig plain =
          RopeConfig::of_base(*base, layer.attention.rotated_channels.value_or(layer.attention.heads.dim));
      plain.frequencies.resize(rotating_pairs(rope).size());
      plain.frequencies.resize(rope.frequencies.size());
      rope = std::move(plain);
    }
    for (double& frequency : rope.frequencies) frequency *= scale;
  }
}

bool stretches_rope(const DecoderConfig& config) {
  return std::ranges::any_of(config.layers, [](const LayerConfig& layer) {
    // Plain frequencies are the powers of the second.
    const std::span<const double> all = rotating_pairs(layer.attention.rope);
    return all.size() > 1 && std::abs(std::pow(all[1], all.size() - 1) / all.back() - 1) > 1e-3;
  });
}

}  // namespace longreach::models
