#include <fmt/core.h>

#include "models/families/family.h"

namespace longreach::models {

// Llama, in which some layers have no RoPE. Unless layer_types says otherwise, a sliding window goes to
// those.
DecoderConfig read_smollm3(const ConfigKeys& keys) {
  refuse_biases(keys);
  DecoderConfig config = read_llama_like(keys, {.vocabulary = 128256,
                                                .intermediate_size = 11008,
                                                .trained_length = 32768,
                                                .kv_heads = 4,
                                                .hidden_size = 2048,
                                                .layers = 36,
                                                .query_heads = 16,
                                                .rope_theta = 2e6,
                                                .tied = true});
  read_sliding_windows(keys, keys.flag("use_sliding_window", false) && keys.has("sliding_window"), 0,
                       config.layers);

  // Despite its name, this list has a 1 for each layer with RoPE.
  const std::vector<double> listed = keys.numbers("no_rope_layers");
  if (keys.has("no_rope_layers") && listed.size() < config.layers.size())
    keys.refuse("no_rope_layers",
                fmt::format("expected one for each of the {} layers", config.layers.size()));
  const std::int64_t interval = keys.size("no_rope_layer_interval", 4, kMaxChannels);
  for (std::int64_t i = 0; i < std::ssize(config.layers); ++i) {
    AttentionConfig& attention = config.layers[i].attention;
    if (listed.empty() ? (i + 1) % interval == 0 : listed[i] == 0) {
      attention.rope = RopeConfig::none(attention.heads.dim);
    } else if (!keys.has("layer_types")) {
      attention.sliding_window.reset();
    }
  }
  if (constexpr Token kEnd = 128001; kEnd < config.vocabulary) config.stop_tokens = {kEnd};
  return config;
}

}  // namespace longreach::models
