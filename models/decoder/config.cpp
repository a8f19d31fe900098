#include "models/decoder/config.h"

#include <algorithm>
#include <cmath>

namespace longreach::models {

// The struct is taken apart by a binding, so that a new field stops the build until it is added, or not.
Fingerprint fingerprint_of(const DecoderConfig& config) {
  const auto& [vocabulary, hidden_size, trained_length, norm_epsilon, stored_type, layers, input_scale,
               output_scale, layer_prefix, embedding_tensor, final_norm_tensor, head_tensor, stop_tokens,
               sampling, quantization, vision, other_prefixes, own_head_tensor] = config;
  Fingerprint fingerprint;
  fingerprint.add(vocabulary, hidden_size, norm_epsilon);
  if (input_scale != 1) fingerprint.add("input scale").add(input_scale);
  if (quantization && quantization->fits_int4) fingerprint.add("own codes");
  for (const LayerConfig& layer : layers) layer.add_to(fingerprint);
  return fingerprint;
}

Fingerprint summary_of(const DecoderConfig& config) {
  Fingerprint summary;
  summary.add(config.trained_length, config.norm_epsilon, config.input_scale, config.output_scale);
  for (const LayerConfig& layer : config.layers) {
    const RopeConfig rope = layer.attention.scaled_rope();
    summary.add(rope.scale, layer.attention.sliding_window.value_or(0),
                static_cast<float>(rope.frequencies.back()));
  }
  return summary;
}

void change_rope(DecoderConfig& config, std::optional<double> base, double scale) {
  for (LayerConfig& layer : config.layers) {
    RopeConfig& rope = layer.attention.rope;
    if (base && rope.rotates()) rope = RopeConfig::of_base(*base, layer.attention.heads.dim);
    for (double& frequency : rope.frequencies) frequency *= scale;
  }
}

bool stretches_rope(const DecoderConfig& config) {
  return std::ranges::any_of(config.layers, [](const LayerConfig& layer) {
    // Plain frequencies are the powers of the second.
    const std::vector<double>& all = layer.attention.rope.frequencies;
    return layer.attention.rope.rotates() &&
           std::abs(std::pow(all[1], all.size() - 1) / all.back() - 1) > 1e-3;
  });
}

}  // namespace longreach::models
